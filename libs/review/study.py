"""Computes the paper's reader study, which compares readers with the record and each other."""

import itertools
import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Sequence

from pydantic import BaseModel
from sqlalchemy import select

from mucosa.libs.hca.rules import Outcome
from mucosa.libs.metrics import Proportion
from mucosa.libs.review.case_store import load_case
from mucosa.libs.review.database import Database
from mucosa.libs.review.tables import Conclusion, User

DISEASE = r"(hscr|hd|hirschsprung(['’]?s)?( disease)?)"  # noqa: RUF001
# "Positive" and "negative" are used both ways round in this field, so neither is understood.
RECORD_PATTERNS = {
    Outcome.ABSENT: rf"{DISEASE}|aganglion(ic|osis)|(ganglion cells )?absent",
    Outcome.PRESENT: rf"no[nt]?\W*{DISEASE}|ganglionic|normal|(ganglion cells )?present",
}


class ReaderMetrics(BaseModel, frozen=True):
    """Holds one reader's accuracy, share of cases in doubt, and median time per case."""

    name: str
    role: str
    # This counts only the cases that have a record and that the reader called present or absent.
    accuracy: Proportion
    referred: Proportion
    median_seconds: float


class Agreement(BaseModel, frozen=True):
    """Holds how well two readers agree on the cases that both have signed."""

    readers: tuple[str, str]
    same_outcome: Proportion
    kappa: float | None


class Difference(BaseModel, frozen=True):
    """Holds a case in which a reading contradicts the record, with every reader's outcome."""

    id: int
    case: str
    specimen: str
    record: str
    outcomes: dict[str, str]


class Study(BaseModel, frozen=True):
    """Holds the results of the reader study, and the labels that it could not interpret."""

    readers: list[ReaderMetrics]
    agreement: list[Agreement]
    differing: list[Difference]
    records_not_understood: list[str]


def recorded_outcome(label: str) -> Outcome | None:
    """Returns the outcome that a manifest's label stands for, or None if it is not understood."""
    for outcome, pattern in RECORD_PATTERNS.items():
        if re.fullmatch(pattern, label.lower()):
            return outcome
    return None


def reader_study(database: Database) -> Study:
    """Returns the reader study of all the signed readings in the database."""
    # This holds each reader's conclusions by case id.
    readings = defaultdict[User, dict[int, Conclusion]](dict)
    signed = select(Conclusion, User).join(User).order_by(User.name)
    with database.session() as session:
        for conclusion, user in session.execute(signed):
            readings[user][conclusion.case_id] = conclusion
    case_ids = sorted({case_id for conclusions in readings.values() for case_id in conclusions})
    cases = {case_id: load_case(database, case_id) for case_id in case_ids}
    records = {case_id: recorded_outcome(case.record) for case_id, case in cases.items()}

    readers = []
    differing_ids: set[int] = set()
    for user, conclusions in readings.items():
        called = [
            case_id
            for case_id, conclusion in conclusions.items()
            if records[case_id] and conclusion.outcome in (Outcome.ABSENT, Outcome.PRESENT)
        ]
        wrong = {case_id for case_id in called if conclusions[case_id].outcome != records[case_id]}
        differing_ids |= wrong
        doubts = sum(conclusion.outcome == Outcome.DOUBT for conclusion in conclusions.values())
        seconds = [conclusion.seconds for conclusion in conclusions.values()]
        readers.append(
            ReaderMetrics(
                name=user.name,
                role=user.role,
                accuracy=Proportion.of(len(called) - len(wrong), len(called)),
                referred=Proportion.of(doubts, len(conclusions)),
                median_seconds=statistics.median(seconds),
            )
        )

    agreement = []
    for (user, first), (other_user, second) in itertools.combinations(readings.items(), 2):
        shared_ids = [case_id for case_id in first if case_id in second]
        pairs = [(first[case_id].outcome, second[case_id].outcome) for case_id in shared_ids]
        if pairs:
            agreement.append(_agreement((user.name, other_user.name), pairs))

    differing = [
        Difference(
            id=case_id,
            **cases[case_id].model_dump(include={"case", "specimen", "record"}),
            outcomes={
                user.name: conclusions[case_id].outcome
                for user, conclusions in readings.items()
                if case_id in conclusions
            },
        )
        for case_id in sorted(differing_ids)
    ]
    not_understood = {case.record for case_id, case in cases.items() if not records[case_id]}
    return Study(
        readers=readers,
        agreement=agreement,
        differing=differing,
        records_not_understood=sorted(not_understood - {""}),
    )


def _agreement(readers: tuple[str, str], pairs: Sequence[tuple[str, str]]) -> Agreement:
    """Computes Cohen's kappa, which is None if both readers gave one same outcome throughout."""
    same = Proportion.of(sum(one == other for one, other in pairs), len(pairs))
    first, second = map(Counter, zip(*pairs, strict=True))
    chance = sum(first[outcome] * second[outcome] for outcome in first) / len(pairs) ** 2
    kappa = round((same.share - chance) / (1 - chance), 3) if chance < 1 else None
    return Agreement(readers=readers, same_outcome=same, kappa=kappa)
