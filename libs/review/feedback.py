"""Turns reviewers' marks into annotations that `hca train` reads."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import shapely
from sqlalchemy import select

from mucosa.libs.annotations import Shape
from mucosa.libs.cells.labels import AREA_OF_INTEREST, NEGATIVE_AREA, UNCERTAIN
from mucosa.libs.hca.anatomy import CELL_RADIUS_UM, GANGLION, IMMATURE
from mucosa.libs.review.case import ReviewCase, SlideRef
from mucosa.libs.review.case_store import load_case
from mucosa.libs.review.database import Database
from mucosa.libs.review.marks import MarkIn, MarkKind, current_marks
from mucosa.libs.review.tables import Case, Mark, User
from mucosa.libs.review.users import Role

# Two reviewers who click on one cell do so within this distance.
SAME_CELL_UM = 10


@dataclass(frozen=True)
class ReviewerMark:
    """Holds a mark, with who made it."""

    user_id: int
    expert: bool
    mark: MarkIn


@dataclass(frozen=True)
class Feedback:
    """Holds the annotations that all reviewers' marks give one slide."""

    case: ReviewCase
    slide: SlideRef
    shapes: list[Shape]


def gather_feedback(database: Database) -> list[Feedback]:
    """Returns the annotations of each marked slide, pooled over all the runs that searched it."""
    # Both are keyed by the slide's fingerprint.
    slides: dict[str, tuple[ReviewCase, SlideRef]] = {}
    marks = defaultdict(list)
    reviewers = select(Mark.case_id, User).join(User).join(Case).where(Case.kind == "hca")
    reviewers = reviewers.distinct().order_by(Mark.case_id, User.id)
    with database.session() as session:
        for case_id, user in session.execute(reviewers).all():
            case = load_case(database, case_id)
            is_expert = user.role == Role.EXPERT
            for mark in current_marks(session, case_id, user.id, case):
                slide = case.slides[mark.slide]
                slides[slide.fingerprint] = case, slide
                marks[slide.fingerprint].append(ReviewerMark(user.id, is_expert, mark))
    return [
        Feedback(case, slide, resolve_marks(marks[fingerprint], slide.mpp))
        for fingerprint, (case, slide) in slides.items()
    ]


def resolve_marks(marks: Sequence[ReviewerMark], mpp: float) -> list[Shape]:
    """Returns one slide's annotations: its cells, its negative areas and its complete areas.

    Each reviewer's last mark on a cell is their vote, and experts outrank readers. Where reviewers
    of equal rank disagree on whether it is a cell, it is uncertain.
    """
    point_marks = [vote for vote in marks if vote.mark.kind != MarkKind.COMPLETE]
    complete_areas = [vote.mark for vote in marks if vote.mark.kind == MarkKind.COMPLETE]
    shapes = []
    rejected = []
    for votes in _group_by_cell(point_marks, mpp):
        latest = {vote.user_id: vote for vote in votes}.values()
        deciding = [vote for vote in latest if vote.expert] or list(latest)
        kinds = {vote.mark.kind for vote in deciding}
        point = shapely.Point(deciding[0].mark.position)
        if kinds == {MarkKind.REJECTED}:
            rejected.append(point.buffer(CELL_RADIUS_UM / mpp, quad_segs=4))
        else:
            label = IMMATURE if kinds == {MarkKind.IMMATURE} else GANGLION
            shapes.append(Shape(UNCERTAIN if MarkKind.REJECTED in kinds else label, point))
    cells = shapely.union_all(
        [shape.geometry.buffer(SAME_CELL_UM / mpp, quad_segs=4) for shape in shapes]
    )
    shapes += [Shape(NEGATIVE_AREA, area - cells) for area in rejected if not area.within(cells)]
    for mark in complete_areas:
        box = shapely.box(mark.x, mark.y, mark.x + mark.width, mark.y + mark.height)
        shapes.append(Shape(AREA_OF_INTEREST, box))
    return shapes


def _group_by_cell(marks: Sequence[ReviewerMark], mpp: float) -> Iterator[list[ReviewerMark]]:
    points = [shapely.Point(vote.mark.position) for vote in marks]
    tree = shapely.STRtree(points)
    grouped: set[int] = set()
    for index, point in enumerate(points):
        if index not in grouped:
            near = set(tree.query(point, "dwithin", SAME_CELL_UM / mpp).tolist()) - grouped
            grouped |= near
            yield [marks[neighbour] for neighbour in sorted(near)]
