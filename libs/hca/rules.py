"""From a reader's scores of the image sets to an outcome. The search itself never concludes."""

from collections.abc import Sequence
from enum import StrEnum
from typing import Literal

from mucosa.libs.hca.card import HcaCard
from mucosa.libs.hca.specimen import SpecimenResult
from mucosa.libs.status import Status

CERTAINLY_SEEN, PROBABLY_NOT_SEEN = 5, 2
PAPER_DOUBT_FROM = 0.6
Rules = Literal["safe", "paper"]


class Outcome(StrEnum):
    PRESENT = "ganglion cells present"
    ABSENT = "ganglion cells absent"
    DOUBT = "doubt"
    # Only a reader can say that the slides are not fit to conclude from.
    UNFIT = "no conclusion"


def decide(
    scores: Sequence[int | None],
    result: SpecimenResult,
    card: HcaCard,
    *,
    expert: bool,
    rules: Rules = "safe",
) -> Outcome:
    """`scores` has one entry for each set: 1 (surely none) to 5 (surely seen), or None."""
    if len(scores) != result.sets or not set(scores) <= {None, 1, 2, 3, 4, 5}:
        raise ValueError(f"expected {result.sets} scores from 1 to 5, got {list(scores)}")
    if scores.count(CERTAINLY_SEEN) >= (1 if expert else 2):
        return Outcome.PRESENT
    # The paper's rules know no failed search. Under any rules, one is never "absent".
    if result.status != Status.OK or result.top3_score is None or result.best_score is None:
        return Outcome.DOUBT
    if rules == "paper":
        absent = expert or result.top3_score < PAPER_DOUBT_FROM
    else:
        absent = (
            bool(scores)
            and all(score is not None and score <= PROBABLY_NOT_SEEN for score in scores)
            and result.best_score < card.thresholds.likely
            and (expert or card.trained_on.infants > 0)
        )
    return Outcome.ABSENT if absent else Outcome.DOUBT
