"""Turns a reader's scores of the image sets into an outcome. The search alone gives none."""

from collections.abc import Sequence
from enum import StrEnum
from typing import Literal, Protocol

from mucosa.libs.status import Status

CERTAINLY_SEEN = 5
PROBABLY_NOT_SEEN = 2
# Under the HCA paper's rules, a non-expert cannot conclude "absent" if the model's three best
# candidates have at least this mean score.
PAPER_DOUBT_FROM = 0.6
Rules = Literal["safe", "paper"]


class Outcome(StrEnum):
    """Lists the ways in which the reading of a specimen can end."""

    PRESENT = "ganglion cells present"
    ABSENT = "ganglion cells absent"
    DOUBT = "doubt"
    # Only a reader can say that the slides are not fit to conclude from.
    UNFIT = "no conclusion"


class _Result(Protocol):
    """Declares what the rules read of a `SpecimenResult`, or of its copy in a stored case."""

    @property
    def status(self) -> Status: ...
    @property
    def sets(self) -> int: ...
    @property
    def top3_score(self) -> float | None: ...
    @property
    def best_score(self) -> float | None: ...


class _Thresholds(Protocol):
    @property
    def likely(self) -> float: ...


class _TrainedOn(Protocol):
    @property
    def infants(self) -> int: ...


class _Card(Protocol):
    """Declares what the rules read of an `HcaCard`, or of its copy in a stored case."""

    @property
    def thresholds(self) -> _Thresholds: ...
    @property
    def trained_on(self) -> _TrainedOn: ...


def decide(
    scores: Sequence[int | None],
    result: _Result,
    card: _Card,
    *,
    expert: bool,
    rules: Rules = "safe",
) -> Outcome:
    """Returns the outcome of one reader's scores: present, absent or doubt.

    `scores` has one entry for each set: from 1 (surely none) to 5 (surely seen), or None if it is
    unscored. `result` is the search's `SpecimenResult`, and `card` is its model's card.
    """
    if len(scores) != result.sets or not set(scores) <= {None, 1, 2, 3, 4, 5}:
        raise ValueError(f"expected {result.sets} scores from 1 to 5, got {list(scores)}")
    if scores.count(CERTAINLY_SEEN) >= (1 if expert else 2):
        return Outcome.PRESENT
    # The paper does not provide for a failed search. Here, one is never "absent" under any rules.
    if result.status != Status.OK or result.top3_score is None or result.best_score is None:
        return Outcome.DOUBT
    if rules == "paper":
        absent = expert or result.top3_score < PAPER_DOUBT_FROM
    else:
        absent = (
            bool(scores)
            and all(score is not None and score <= PROBABLY_NOT_SEEN for score in scores)
            and result.best_score < card.thresholds.likely
            # A model that has seen no infant may miss immature cells, so it takes an expert.
            and (expert or card.trained_on.infants > 0)
        )
    return Outcome.ABSENT if absent else Outcome.DOUBT
