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
from mucosa.libs.review.marks import MarkIn, MarkKind, standing_marks
from mucosa.libs.review.tables import Case, Mark, User
from mucosa.libs.review.users import Role

# Two reviewers who click on one cell do so within this distance.
SAME_CELL_UM = 10


@dataclass(frozen=True)
class Opinion:
    user_id: int
    expert: bool
    mark: MarkIn


@dataclass(frozen=True)
class Feedback:
    dossier: ReviewCase
    sheet: SlideRef
    shapes: list[Shape]


def gather_feedback(database: Database) -> list[Feedback]:
    """For each marked slide, over all the runs that searched it."""
    slides: dict[str, tuple[ReviewCase, SlideRef]] = {}
    opinions = defaultdict(list)
    marking = select(Mark.case_id, User).join(User).join(Case).where(Case.kind == "hca")
    with database.session() as session:
        for case_id, user in session.execute(
            marking.distinct().order_by(Mark.case_id, User.id)
        ).all():
            dossier = load_case(database, case_id)
            for mark in standing_marks(session, case_id, user.id, dossier):
                sheet = dossier.slides[mark.slide]
                slides[sheet.fingerprint] = dossier, sheet
                opinions[sheet.fingerprint].append(Opinion(user.id, user.role == Role.EXPERT, mark))
    return [
        Feedback(dossier, sheet, resolve_marks(opinions[key], sheet.mpp))
        for key, (dossier, sheet) in slides.items()
    ]


def resolve_marks(opinions: Sequence[Opinion], mpp: float) -> list[Shape]:
    """Experts outrank readers. Where equals disagree, the cell is uncertain."""
    shapes, rejected = [], []
    for spot in _by_spot([each for each in opinions if each.mark.kind != MarkKind.COMPLETE], mpp):
        latest = {each.user_id: each for each in spot}.values()
        heard = [each for each in latest if each.expert] or list(latest)
        kinds, point = {each.mark.kind for each in heard}, shapely.Point(heard[0].mark.place)
        if kinds == {MarkKind.REJECTED}:
            rejected.append(point.buffer(CELL_RADIUS_UM / mpp, 4))
        else:
            cell = IMMATURE if kinds == {MarkKind.IMMATURE} else GANGLION
            shapes.append(Shape(UNCERTAIN if MarkKind.REJECTED in kinds else cell, point))
    cells = shapely.union_all([each.geometry.buffer(SAME_CELL_UM / mpp, 4) for each in shapes])
    shapes += [Shape(NEGATIVE_AREA, area - cells) for area in rejected if not area.within(cells)]
    return shapes + [
        Shape(AREA_OF_INTEREST, shapely.box(*mark.place, mark.x + mark.width, mark.y + mark.height))
        for mark in (each.mark for each in opinions)
        if mark.kind == MarkKind.COMPLETE
    ]


def _by_spot(opinions: Sequence[Opinion], mpp: float) -> Iterator[list[Opinion]]:
    points = [shapely.Point(each.mark.place) for each in opinions]
    tree, taken = shapely.STRtree(points), set[int]()
    for index, point in enumerate(points):
        if index not in taken:
            near = set(tree.query(point, "dwithin", SAME_CELL_UM / mpp).tolist()) - taken
            taken |= near
            yield [opinions[each] for each in sorted(near)]
