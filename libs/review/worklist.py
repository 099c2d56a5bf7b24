"""The cases as one reviewer sees them, which tells nothing of another's scores."""

from datetime import datetime

from pydantic import BaseModel
from sqlalchemy import select, union
from sqlalchemy.orm import Session

from mucosa.libs.hca.rules import Outcome
from mucosa.libs.review.reading import in_words
from mucosa.libs.review.tables import Case, Conclusion, Mark, SetScore, User
from mucosa.libs.review.users import Role


class WorklistItem(BaseModel, frozen=True):
    id: int
    kind: str
    case: str
    specimen: str
    status: str
    run: str
    added: datetime
    begun: bool
    # The reviewer's own.
    outcome: str | None
    # In doubt, and read by no expert yet. Readers are not told.
    awaits_expert: bool


def worklist(session: Session, user: User) -> list[WorklistItem]:
    touched = union(*(select(each.case_id).filter_by(user_id=user.id) for each in (SetScore, Mark)))
    begun, own = set(session.scalars(touched)), {}
    doubted, settled = set(), set()
    for conclusion, role in session.execute(select(Conclusion, User.role).join(User)):
        if conclusion.user_id == user.id:
            own[conclusion.case_id] = in_words(conclusion.outcome, conclusion.adequacy, role)
        if role == Role.EXPERT:
            settled.add(conclusion.case_id)
        elif conclusion.outcome == Outcome.DOUBT:
            doubted.add(conclusion.case_id)
    return [
        WorklistItem(
            id=case.id,
            kind=case.kind,
            case=case.name,
            specimen=case.specimen,
            status=case.status,
            run=case.run,
            added=case.at,
            begun=case.id in begun,
            outcome=own.get(case.id),
            awaits_expert=user.role != Role.READER
            and case.id in doubted
            and case.id not in settled,
        )
        for case in session.scalars(select(Case).order_by(Case.id))
    ]
