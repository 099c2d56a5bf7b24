"""Lists the cases for one reviewer, without showing any other reviewer's scores."""

from datetime import datetime

from pydantic import BaseModel
from sqlalchemy import select, union
from sqlalchemy.orm import Session

from mucosa.libs.hca.rules import Outcome
from mucosa.libs.review.reading import describe_outcome
from mucosa.libs.review.tables import Case, Conclusion, Mark, SetScore, User
from mucosa.libs.review.users import Role


class WorklistItem(BaseModel, frozen=True):
    """Holds one case of the worklist, with the reviewer's progress on it."""

    id: int
    kind: str
    case: str
    specimen: str
    status: str
    run: str
    added: datetime
    begun: bool
    # This is the outcome that the reviewer has signed, if any.
    outcome: str | None
    # A reader is in doubt, and no expert has signed yet. Readers are always given False.
    awaits_expert: bool


def worklist(session: Session, user: User) -> list[WorklistItem]:
    """Returns every case as this user sees it, in the order in which they were added."""
    scored_or_marked = union(
        *(select(table.case_id).filter_by(user_id=user.id) for table in (SetScore, Mark))
    )
    begun = set(session.scalars(scored_or_marked))
    own_outcomes = {}
    in_doubt = set()
    read_by_expert = set()
    for conclusion, role in session.execute(select(Conclusion, User.role).join(User)):
        case_id = conclusion.case_id
        if conclusion.user_id == user.id:
            own_outcomes[case_id] = describe_outcome(conclusion.outcome, conclusion.adequacy, role)
        if role == Role.EXPERT:
            read_by_expert.add(case_id)
        elif conclusion.outcome == Outcome.DOUBT:
            in_doubt.add(case_id)
    awaiting_expert = in_doubt - read_by_expert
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
            outcome=own_outcomes.get(case.id),
            awaits_expert=user.role != Role.READER and case.id in awaiting_expert,
        )
        for case in session.scalars(select(Case).order_by(Case.id))
    ]
