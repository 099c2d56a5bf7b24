"""The review room's data. Until a reading is signed, nothing here tells what the model thinks."""

from typing import Annotated

from fastapi import APIRouter, HTTPException
from fastapi.responses import HTMLResponse
from pydantic import BaseModel, Field
from sqlalchemy.orm import Session

from mucosa.libs.eos.counting import Count
from mucosa.libs.eos.exports import field_frame
from mucosa.libs.hca.rules import Outcome
from mucosa.libs.review.case import Candidate, CountCase, SearchCase
from mucosa.libs.review.case_store import load_case
from mucosa.libs.review.marks import MarkIn, counted_cells, standing_marks
from mucosa.libs.review.reading import Adequacy, Reading, in_words
from mucosa.libs.review.report import case_report
from mucosa.libs.review.tables import Mark, User
from mucosa.libs.review.users import Role
from mucosa.libs.review.worklist import WorklistItem, worklist
from mucosa.serve.api.types import ContextDep, Number, Paragraph, Reviewer, Viewer
from mucosa.serve.context import ServerContext

Seconds = Annotated[float, Field(ge=0, le=86_400, description="that it was on the screen")]

router = APIRouter(prefix="/cases", tags=["Review"])


class SlideView(BaseModel, frozen=True, from_attributes=True):
    name: str
    mpp: float
    size: tuple[int, int] | None


class Place(BaseModel, frozen=True, from_attributes=True):
    slide: int
    x: float
    y: float
    image: int


class CaseView(BaseModel, frozen=True, from_attributes=True):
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
    shown: list[Place]
    scores: list[int | None]
    # Until it is signed: what the scores so far lead to.
    outcome: str | None
    needs_adequacy: bool
    signed: bool


class Corrections(BaseModel, frozen=True):
    spots: list[Candidate]
    marks: list[MarkIn]


class FieldView(Corrections, frozen=True):
    by_model: Count
    threshold: int
    # The left, top and side of field.jpg, in level-0 pixels.
    frame: tuple[float, float, float] | None
    counted: list[tuple[float, float]]


class Scoring(BaseModel, frozen=True, extra="forbid"):
    set_number: int = Field(ge=1, le=12)
    score: int = Field(ge=1, le=5)
    seconds: Seconds


class Signing(BaseModel, frozen=True, extra="forbid"):
    adequacy: Adequacy | None = None
    comment: Paragraph = ""
    seconds: Seconds


@router.get("")
def cases(context: ContextDep, user: Viewer) -> list[WorklistItem]:
    with context.database.session() as session:
        return worklist(session, user)


@router.get("/{case_id}")
def case(case_id: Number, context: ContextDep, _: Viewer) -> CaseView:
    return CaseView.model_validate(load_case(context.database, case_id))


@router.get("/{case_id}/reading")
def reading(case_id: Number, context: ContextDep, user: Reviewer) -> ReadingView:
    with context.database.session() as session:
        return _view(_reading(session, context, case_id, user), context)


@router.post("/{case_id}/scores")
def score(case_id: Number, scoring: Scoring, context: ContextDep, user: Reviewer) -> ReadingView:
    """A set may be scored again until the reading is signed. Every score is kept."""
    with context.database.session() as session:
        (own := _reading(session, context, case_id, user)).score(**dict(scoring))
        return _view(own, context)


@router.post("/{case_id}/conclusion")
def sign(case_id: Number, signing: Signing, context: ContextDep, user: Reviewer) -> ReadingView:
    with context.database.session() as session:
        (own := _reading(session, context, case_id, user)).conclude(context.rules, **dict(signing))
        return _view(own, context)


@router.get("/{case_id}/marks")
def marks(case_id: Number, context: ContextDep, user: Viewer) -> FieldView | Corrections:
    """The model's cells, and the reviewer's own corrections."""
    require_unblinded(context, case_id, user)
    dossier = load_case(context.database, case_id)
    with context.database.session() as session:
        own = standing_marks(session, case_id, user.id, dossier)
    if not isinstance(dossier, CountCase):
        return Corrections(spots=dossier.spots, marks=own)
    frame = None
    if dossier.count.x is not None:
        box, mpp = field_frame(dossier.count, dossier.slides[0].mpp)
        scale = mpp / dossier.slides[0].mpp
        frame = box.x * scale, box.y * scale, box.width * scale
    return FieldView(
        spots=dossier.spots,
        marks=own,
        by_model=dossier.count,
        threshold=dossier.threshold,
        frame=frame,
        counted=counted_cells(dossier, own),
    )


@router.post("/{case_id}/marks")
def mark(
    case_id: Number, marked: MarkIn, context: ContextDep, user: Reviewer
) -> FieldView | Corrections:
    require_unblinded(context, case_id, user)
    marked.check(load_case(context.database, case_id))
    with context.database.session() as session:
        session.add(Mark(case_id=case_id, user_id=user.id, **dict(marked)))
    return marks(case_id, context, user)


@router.get("/{case_id}/report.html", response_class=HTMLResponse)
def report(case_id: Number, context: ContextDep, user: Viewer) -> str:
    return case_report(context.database, case_id, user)


def require_unblinded(context: ServerContext, case_id: int, user: User) -> None:
    if user.role != Role.ADMIN and isinstance(load_case(context.database, case_id), SearchCase):
        with context.database.session() as session:
            if not _reading(session, context, case_id, user).conclusion:
                raise HTTPException(403, "sign your reading first")


def _reading(session: Session, context: ServerContext, case_id: int, user: User) -> Reading:
    if not isinstance(dossier := load_case(context.database, case_id), SearchCase):
        raise HTTPException(404, "this case is a count, and has no sets")
    return Reading(session, case_id, dossier, user)


def _view(reading: Reading, context: ServerContext) -> ReadingView:
    signed, spots = reading.conclusion, reading.dossier.spots
    outcome = signed.outcome if signed else reading.outcome(context.rules)
    return ReadingView(
        shown=sorted((Place.model_validate(s) for s in spots if s.image), key=lambda s: s.image),
        scores=reading.scores,
        outcome=outcome
        and in_words(outcome, signed.adequacy if signed else None, reading.user.role),
        needs_adequacy=not signed and outcome == Outcome.ABSENT,
        signed=bool(signed),
    )
