"""Serves the review room's data, and hides a search's scores until the reading is signed."""

from typing import Annotated

from fastapi import APIRouter, HTTPException
from fastapi.responses import HTMLResponse
from pydantic import BaseModel, Field
from sqlalchemy.orm import Session

from mucosa.libs.eos.exports import field_frame
from mucosa.libs.hca.rules import Outcome
from mucosa.libs.review.case import Candidate, CountCase, SearchCase, StoredCount
from mucosa.libs.review.case_store import load_case
from mucosa.libs.review.marks import MarkIn, counted_cells, current_marks
from mucosa.libs.review.reading import Adequacy, Reading, describe_outcome
from mucosa.libs.review.report import case_report
from mucosa.libs.review.tables import Mark, User
from mucosa.libs.review.users import Role
from mucosa.libs.review.worklist import WorklistItem, worklist
from mucosa.serve.api.types import ContextDep, Number, Paragraph, Reviewer, Viewer
from mucosa.serve.context import ServerContext

Seconds = Annotated[float, Field(ge=0, le=86_400, description="that it was on the screen")]

router = APIRouter(prefix="/cases", tags=["Review"])


class SlideView(BaseModel, frozen=True, from_attributes=True):
    """Describes a slide for the viewer. It has no size if it could not be opened."""

    name: str
    mpp: float
    size: tuple[int, int] | None


class CandidateView(BaseModel, frozen=True, from_attributes=True):
    """Locates a candidate that the sets show, in level-0 pixels, without the model's score."""

    slide: int
    x: float
    y: float
    image: int


class CaseView(BaseModel, frozen=True, from_attributes=True):
    """Describes a case with only what a reviewer may see before signing."""

    kind: str
    case: str
    specimen: str
    status: str
    reasons: list[str]
    left_out: list[str]
    model: str
    notice: str
    slides: list[SlideView]


class ReadingView(BaseModel, frozen=True):
    """Holds the state of the caller's own reading of a search."""

    shown: list[CandidateView]
    scores: list[int | None]
    # Until the reading is signed, this is what the scores so far lead to.
    outcome: str | None
    needs_adequacy: bool
    signed: bool


class Corrections(BaseModel, frozen=True):
    """Holds the model's cells and the caller's own marks."""

    spots: list[Candidate]
    marks: list[MarkIn]


class FieldView(Corrections, frozen=True):
    """Holds a count's peak field, with the cells that are counted after the caller's marks."""

    by_model: StoredCount
    threshold: int
    # These are the left, top and side of field.jpg, in level-0 pixels.
    frame: tuple[float, float, float] | None
    counted: list[tuple[float, float]]


class Scoring(BaseModel, frozen=True, extra="forbid"):
    """Holds the score of one set, from 1 (surely no ganglion cell) to 5 (surely seen)."""

    set_number: int = Field(ge=1, le=12)
    score: int = Field(ge=1, le=5)
    seconds: Seconds


class Signing(BaseModel, frozen=True, extra="forbid"):
    """Holds what a reviewer states when they sign a reading."""

    adequacy: Adequacy | None = None
    comment: Paragraph = ""
    seconds: Seconds


@router.get("")
def cases(context: ContextDep, user: Viewer) -> list[WorklistItem]:
    """Returns the worklist: every case, with the caller's progress on it."""
    with context.database.session() as session:
        return worklist(session, user)


@router.get("/{case_id}")
def case(case_id: Number, context: ContextDep, _: Viewer) -> CaseView:
    """Returns a case's status, slides and model, without what the model found."""
    return CaseView.model_validate(load_case(context.database, case_id))


@router.get("/{case_id}/reading")
def reading(case_id: Number, context: ContextDep, user: Reviewer) -> ReadingView:
    """Returns the caller's reading of a search, as far as it has come."""
    with context.database.session() as session:
        return _reading_view(_load_reading(session, context, case_id, user), context)


@router.post("/{case_id}/scores")
def score(case_id: Number, scoring: Scoring, context: ContextDep, user: Reviewer) -> ReadingView:
    """Scores one set, and returns the reading.

    A set may be scored again until the reading is signed. Every score is kept.
    """
    with context.database.session() as session:
        own_reading = _load_reading(session, context, case_id, user)
        own_reading.score(scoring.set_number, scoring.score, scoring.seconds)
        return _reading_view(own_reading, context)


@router.post("/{case_id}/conclusion")
def sign(case_id: Number, signing: Signing, context: ContextDep, user: Reviewer) -> ReadingView:
    """Signs the caller's reading, which is final, and returns it."""
    with context.database.session() as session:
        own_reading = _load_reading(session, context, case_id, user)
        own_reading.conclude(context.rules, signing.adequacy, signing.comment, signing.seconds)
        return _reading_view(own_reading, context)


@router.get("/{case_id}/marks")
def marks(case_id: Number, context: ContextDep, user: Viewer) -> FieldView | Corrections:
    """Returns the model's cells and the caller's own marks. A search must be signed first."""
    require_unblinded(context, case_id, user)
    review_case = load_case(context.database, case_id)
    with context.database.session() as session:
        own_marks = current_marks(session, case_id, user.id, review_case)
    if not isinstance(review_case, CountCase):
        return Corrections(spots=review_case.spots, marks=own_marks)
    frame = None
    count = review_case.count
    if count.x is not None and count.y is not None:
        slide_mpp = review_case.slides[0].mpp
        box, picture_mpp = field_frame((count.x, count.y), count.field_mm2, slide_mpp)
        scale = picture_mpp / slide_mpp
        frame = box.x * scale, box.y * scale, box.width * scale
    return FieldView(
        spots=review_case.spots,
        marks=own_marks,
        by_model=review_case.count,
        threshold=review_case.threshold,
        frame=frame,
        counted=counted_cells(review_case, own_marks),
    )


@router.post("/{case_id}/marks")
def mark(
    case_id: Number, new_mark: MarkIn, context: ContextDep, user: Reviewer
) -> FieldView | Corrections:
    """Adds a mark, which replaces the caller's earlier one at that spot, and returns the marks."""
    require_unblinded(context, case_id, user)
    new_mark.check(load_case(context.database, case_id))
    with context.database.session() as session:
        session.add(Mark(case_id=case_id, user_id=user.id, **dict(new_mark)))
    return marks(case_id, context, user)


@router.get("/{case_id}/report.html", response_class=HTMLResponse)
def report(case_id: Number, context: ContextDep, user: Viewer) -> str:
    """Returns the printable report, with the caller's reading, or for an admin everyone's."""
    return case_report(context.database, case_id, user)


def require_unblinded(context: ServerContext, case_id: int, user: User) -> None:
    """Refuses a reviewer who has not signed this search. Admins and counts are never blinded."""
    if user.role != Role.ADMIN and isinstance(load_case(context.database, case_id), SearchCase):
        with context.database.session() as session:
            if not _load_reading(session, context, case_id, user).conclusion:
                raise HTTPException(403, "sign your reading first")


def _load_reading(session: Session, context: ServerContext, case_id: int, user: User) -> Reading:
    review_case = load_case(context.database, case_id)
    if not isinstance(review_case, SearchCase):
        raise HTTPException(404, "this case is a count, and has no sets")
    return Reading(session, case_id, review_case, user)


def _reading_view(reading: Reading, context: ServerContext) -> ReadingView:
    conclusion = reading.conclusion
    outcome = conclusion.outcome if conclusion else reading.outcome(context.rules)
    adequacy = conclusion.adequacy if conclusion else None
    shown = [CandidateView.model_validate(spot) for spot in reading.case.spots if spot.image]
    return ReadingView(
        shown=sorted(shown, key=lambda candidate: candidate.image),
        scores=reading.scores,
        outcome=describe_outcome(outcome, adequacy, reading.user.role) if outcome else None,
        needs_adequacy=conclusion is None and outcome == Outcome.ABSENT,
        signed=conclusion is not None,
    )
