"""Validates reviewers' marks on cells and areas, and finds those that are still in force."""

import math
from collections.abc import Iterable
from enum import StrEnum

from pydantic import BaseModel, Field
from sqlalchemy import select
from sqlalchemy.orm import Session

from mucosa.libs.eos.counting import field_radius_um
from mucosa.libs.errors import InputError
from mucosa.libs.review.case import Candidate, CountCase, ReviewCase
from mucosa.libs.review.tables import Mark

# A mark replaces an earlier one, or corrects a candidate, that is nearer than this.
SAME_SPOT_UM = 3


class MarkKind(StrEnum):
    """Lists what a mark can say about a point or an area."""

    CELL = "cell"
    IMMATURE = "immature cell"
    REJECTED = "no cell"
    # Every cell inside the area is marked.
    COMPLETE = "complete area"
    WITHDRAWN = "withdrawn"


class MarkIn(BaseModel, frozen=True, extra="forbid", from_attributes=True, allow_inf_nan=False):
    """Holds one mark, in level-0 pixels. Only an area, or its withdrawal, has a size."""

    slide: int = Field(ge=0)
    kind: MarkKind
    x: float = Field(ge=0)
    y: float = Field(ge=0)
    width: float = Field(0, ge=0)
    height: float = Field(0, ge=0)

    def check(self, case: ReviewCase) -> None:
        """Raises `InputError` unless the case allows a mark of this kind at this position."""
        size = case.slides[self.slide].size if self.slide < len(case.slides) else None
        if size is None or self.x + self.width > size[0] or self.y + self.height > size[1]:
            raise InputError("the mark lies outside the slide")
        is_area = self.width * self.height > 0
        if self.kind != MarkKind.WITHDRAWN and is_area != (self.kind == MarkKind.COMPLETE):
            raise InputError("a complete area needs a width and a height, and a cell has none")
        if isinstance(case, CountCase):
            if self.kind in (MarkKind.IMMATURE, MarkKind.COMPLETE):
                raise InputError("in a count, a mark adds or removes a cell")
            count = case.count
            radius_px = (field_radius_um(count.field_mm2) + 0.01) / case.slides[0].mpp
            if (
                count.x is None
                or count.y is None
                or math.dist(self.position, (count.x, count.y)) > radius_px
            ):
                raise InputError("the mark lies outside the peak field")

    @property
    def position(self) -> tuple[float, float]:
        """Returns the x and y of a point, or of an area's top left corner."""
        return self.x, self.y

    def is_at(self, other: "MarkIn | Candidate", case: ReviewCase) -> bool:
        """Returns whether both are at the same spot. A point is never at an area."""
        distance_um = math.dist(self.position, (other.x, other.y)) * case.slides[self.slide].mpp
        is_area = self.width > 0
        other_is_area = isinstance(other, MarkIn) and other.width > 0
        return self.slide == other.slide and is_area == other_is_area and distance_um < SAME_SPOT_UM


def current_marks(session: Session, case_id: int, user_id: int, case: ReviewCase) -> list[MarkIn]:
    """Returns a reviewer's marks on a case, less those that they later replaced or withdrew."""
    rows = select(Mark).filter_by(case_id=case_id, user_id=user_id).order_by(Mark.id)
    current: list[MarkIn] = []
    for mark in map(MarkIn.model_validate, session.scalars(rows)):
        current = [earlier for earlier in current if not mark.is_at(earlier, case)]
        if mark.kind != MarkKind.WITHDRAWN:
            current.append(mark)
    return current


def counted_cells(case: CountCase, marks: Iterable[MarkIn]) -> list[tuple[float, float]]:
    """Returns the model's sure cells in the peak field, as one reviewer has corrected them."""
    marks = list(marks)
    unmarked = [
        (cell.x, cell.y)
        for cell in case.spots
        if cell.counted and not any(mark.is_at(cell, case) for mark in marks)
    ]
    return unmarked + [mark.position for mark in marks if mark.kind == MarkKind.CELL]
