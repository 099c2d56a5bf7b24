"""The paper's reader study: each reader against the record, and against the others."""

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
RECORDS = {
    Outcome.ABSENT: rf"{DISEASE}|aganglion(ic|osis)|(ganglion cells )?absent",
    Outcome.PRESENT: rf"no[nt]?\W*{DISEASE}|ganglionic|normal|(ganglion cells )?present",
}


class ReaderMetrics(BaseModel, frozen=True):
    name: str
    role: str
    # Of the cases with a record that they called present or absent.
    accuracy: Proportion
    referred: Proportion
    median_seconds: float


class Agreement(BaseModel, frozen=True):
    readers: tuple[str, str]
    same_outcome: Proportion
    kappa: float | None


class Difference(BaseModel, frozen=True):
    id: int
    case: str
    specimen: str
    record: str
    outcomes: dict[str, str]


class Study(BaseModel, frozen=True):
    readers: list[ReaderMetrics]
    agreement: list[Agreement]
    differing: list[Difference]
    records_not_understood: list[str]


def on_record(label: str) -> Outcome | None:
    return next(
        (each for each, words in RECORDS.items() if re.fullmatch(words, label.lower())), None
    )


def reader_study(database: Database) -> Study:
    readings = defaultdict[User, dict[int, Conclusion]](dict)
    with database.session() as session:
        for each, user in session.execute(select(Conclusion, User).join(User).order_by(User.name)):
            readings[user][each.case_id] = each
    cases = sorted({case for own in readings.values() for case in own})
    dossiers = {case: load_case(database, case) for case in cases}
    records = {case: on_record(dossier.record) for case, dossier in dossiers.items()}
    readers, wrong = [], set()
    for user, own in readings.items():
        judged = [case for case, each in own.items() if records[case] and each.outcome in RECORDS]
        wrong |= (missed := {case for case in judged if own[case].outcome != records[case]})
        doubts = sum(each.outcome == Outcome.DOUBT for each in own.values())
        readers.append(
            ReaderMetrics(
                name=user.name,
                role=user.role,
                accuracy=Proportion.of(len(judged) - len(missed), len(judged)),
                referred=Proportion.of(doubts, len(own)),
                median_seconds=statistics.median(each.seconds for each in own.values()),
            )
        )
    return Study(
        readers=readers,
        agreement=[
            _agreement((one.name, other.name), pairs)
            for (one, first), (other, second) in itertools.combinations(readings.items(), 2)
            if (pairs := [(first[n].outcome, second[n].outcome) for n in first if n in second])
        ],
        differing=[
            Difference(
                id=case,
                **dossiers[case].model_dump(include={"case", "specimen", "record"}),
                outcomes={u.name: own[case].outcome for u, own in readings.items() if case in own},
            )
            for case in sorted(wrong)
        ],
        records_not_understood=sorted({dossiers[n].record for n in cases if not records[n]} - {""}),
    )


def _agreement(readers: tuple[str, str], pairs: Sequence[tuple[str, str]]) -> Agreement:
    """Cohen's kappa; none where both always said the same one thing."""
    same = Proportion.of(sum(one == other for one, other in pairs), len(pairs))
    first, second = map(Counter, zip(*pairs, strict=True))
    chance = sum(first[outcome] * second[outcome] for outcome in first) / len(pairs) ** 2
    kappa = round((same.share - chance) / (1 - chance), 3) if chance < 1 else None
    return Agreement(readers=readers, same_outcome=same, kappa=kappa)
