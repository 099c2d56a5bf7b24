"""One reviewer's reading of one specimen: its scores, and the outcome that they lead to."""

from enum import StrEnum

from sqlalchemy import select
from sqlalchemy.orm import Session

from mucosa.libs.errors import InputError
from mucosa.libs.hca.rules import Outcome, Rules, decide
from mucosa.libs.review.case import SearchCase
from mucosa.libs.review.tables import Conclusion, SetScore, User
from mucosa.libs.review.users import Role


class Adequacy(StrEnum):
    ADEQUATE = "one specimen, and adequate"
    MIXED = "not one specimen"
    TOO_LOW = "too low (anal)"
    TOO_SUPERFICIAL = "too superficial"
    BLURRED = "blurred"
    INCONCLUSIVE = "inconclusive"


class Reading:
    def __init__(self, session: Session, case_id: int, dossier: SearchCase, user: User) -> None:
        self._session, self.dossier, self.user = session, dossier, user
        self._own = own = {"case_id": case_id, "user_id": user.id}
        self._history = list(
            session.scalars(select(SetScore).filter_by(**own).order_by(SetScore.id))
        )
        self.conclusion = session.scalar(select(Conclusion).filter_by(**own))

    @property
    def scores(self) -> list[int | None]:
        """The latest of each set."""
        if self.conclusion:
            return self.conclusion.scores
        latest = {each.set_number: each.score for each in self._history}
        return [latest.get(number + 1) for number in range(self.dossier.result.sets)]

    def outcome(self, rules: Rules) -> Outcome | None:
        """None while a set that could change it is unscored."""
        result, card, expert = self.dossier.result, self.dossier.card, self.user.role == Role.EXPERT
        outcome = decide(self.scores, result, card, expert=expert, rules=rules)
        return outcome if outcome == Outcome.PRESENT or None not in self.scores else None

    def score(self, set_number: int, score: int, seconds: float) -> None:
        self._require_open()
        if not 1 <= set_number <= self.dossier.result.sets:
            raise InputError(f"this specimen has {self.dossier.result.sets} sets")
        self._history.append(
            SetScore(**self._own, set_number=set_number, score=score, seconds=seconds)
        )
        self._session.add(self._history[-1])

    def conclude(
        self, rules: Rules, adequacy: Adequacy | None, comment: str, seconds: float
    ) -> None:
        self._require_open()
        if (outcome := self.outcome(rules)) is None:
            raise InputError("score every set first")
        if outcome == Outcome.ABSENT and adequacy is None:
            raise InputError("look over the slides, and say whether they are one adequate specimen")
        # A cell in a margin that was mixed in says nothing about the biopsy.
        if adequacy == Adequacy.MIXED or (
            outcome == Outcome.ABSENT and adequacy != Adequacy.ADEQUATE
        ):
            outcome = Outcome.UNFIT
        self.conclusion = Conclusion(
            **self._own,
            rules=rules,
            scores=self.scores,
            adequacy=adequacy,
            outcome=outcome,
            comment=comment,
            seconds=seconds + sum(each.seconds for each in self._history),
        )
        self._session.add(self.conclusion)
        self._session.flush()

    def _require_open(self) -> None:
        if self.conclusion:
            raise InputError("this reading is signed, and can no longer change")


def in_words(outcome: str, adequacy: str | None, role: str) -> str:
    if outcome == Outcome.UNFIT:
        return f"{outcome}: {adequacy}"
    if outcome == Outcome.DOUBT:
        return f"{outcome}: {'read the slides in full' if role == Role.EXPERT else 'for an expert'}"
    return outcome
