"""Records a reviewer's scores of a specimen's image sets, and the outcome that they sign."""

from enum import StrEnum

from sqlalchemy import select
from sqlalchemy.orm import Session

from mucosa.libs.errors import InputError
from mucosa.libs.hca.rules import Outcome, Rules, decide
from mucosa.libs.review.case import SearchCase
from mucosa.libs.review.tables import Conclusion, SetScore, User
from mucosa.libs.review.users import Role


class Adequacy(StrEnum):
    """Lists the answers to whether the slides are one specimen that is fit to conclude from."""

    ADEQUATE = "one specimen, and adequate"
    MIXED = "not one specimen"
    TOO_LOW = "too low (anal)"
    TOO_SUPERFICIAL = "too superficial"
    BLURRED = "blurred"
    INCONCLUSIVE = "inconclusive"


class Reading:
    """Holds one reviewer's reading of one searched specimen, within a database session."""

    def __init__(self, session: Session, case_id: int, case: SearchCase, user: User) -> None:
        self._session = session
        self.case = case
        self.user = user
        self._key = {"case_id": case_id, "user_id": user.id}
        self._history = list(
            session.scalars(select(SetScore).filter_by(**self._key).order_by(SetScore.id))
        )
        self.conclusion = session.scalar(select(Conclusion).filter_by(**self._key))

    @property
    def scores(self) -> list[int | None]:
        """Returns the latest score of each set, or None for a set that has none."""
        if self.conclusion:
            return self.conclusion.scores
        latest = {row.set_number: row.score for row in self._history}
        return [latest.get(index + 1) for index in range(self.case.result.sets)]

    def outcome(self, rules: Rules) -> Outcome | None:
        """Returns what the scores lead to, or None while an unscored set could still change it."""
        expert = self.user.role == Role.EXPERT
        outcome = decide(self.scores, self.case.result, self.case.card, expert=expert, rules=rules)
        return outcome if outcome == Outcome.PRESENT or None not in self.scores else None

    def score(self, set_number: int, score: int, seconds: float) -> None:
        """Adds a score for a set, which is numbered from 1. Its earlier scores are kept."""
        self._require_unsigned()
        if not 1 <= set_number <= self.case.result.sets:
            raise InputError(f"this specimen has {self.case.result.sets} sets")
        row = SetScore(**self._key, set_number=set_number, score=score, seconds=seconds)
        self._history.append(row)
        self._session.add(row)

    def conclude(
        self, rules: Rules, adequacy: Adequacy | None, comment: str, seconds: float
    ) -> None:
        """Signs the reading, after which it cannot change.

        The outcome is "no conclusion" if the slides are mixed, or if it would be "absent" and they
        are not adequate.
        """
        self._require_unsigned()
        outcome = self.outcome(rules)
        if outcome is None:
            raise InputError("score every set first")
        if outcome == Outcome.ABSENT and adequacy is None:
            raise InputError("look over the slides, and say whether they are one adequate specimen")
        # A cell in a margin that was mixed in says nothing about the biopsy.
        if adequacy == Adequacy.MIXED or (
            outcome == Outcome.ABSENT and adequacy != Adequacy.ADEQUATE
        ):
            outcome = Outcome.UNFIT
        self.conclusion = Conclusion(
            **self._key,
            rules=rules,
            scores=self.scores,
            adequacy=adequacy,
            outcome=outcome,
            comment=comment,
            seconds=seconds + sum(row.seconds for row in self._history),
        )
        self._session.add(self.conclusion)
        self._session.flush()

    def _require_unsigned(self) -> None:
        if self.conclusion:
            raise InputError("this reading is signed, and can no longer change")


def describe_outcome(outcome: str, adequacy: str | None, role: str) -> str:
    """Returns the outcome as it is shown: with its cause if unfit, or the next step if in doubt."""
    if outcome == Outcome.UNFIT:
        return f"{outcome}: {adequacy}"
    if outcome == Outcome.DOUBT:
        return f"{outcome}: {'read the slides in full' if role == Role.EXPERT else 'for an expert'}"
    return outcome
