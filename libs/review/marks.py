"""What reviewers say about single cells and areas. A later mark replaces one at the same spot."""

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

SAME_SPOT_UM = 3


class MarkKind(StrEnum):
    CELL = "cell"
    IMMATURE = "immature cell"
    REJECTED = "no cell"
    # Every cell inside is marked.
    COMPLETE = "complete area"
    WITHDRAWN = "withdrawn"


class MarkIn(BaseModel, frozen=True, extra="forbid", from_attributes=True, allow_inf_nan=False):
    """In level-0 pixels. Only an area, or its withdrawal, has a size."""

    slide: int = Field(ge=0)
    kind: MarkKind
    x: float = Field(ge=0)
    y: float = Field(ge=0)
    width: float = Field(0, ge=0)
    height: float = Field(0, ge=0)

    def check(self, dossier: ReviewCase) -> None:
        size = dossier.slides[self.slide].size if self.slide < len(dossier.slides) else None
        if size is None or self.x + self.width > size[0] or self.y + self.height > size[1]:
            raise InputError("the mark lies outside the slide")
        is_area = self.width * self.height > 0
        if self.kind != MarkKind.WITHDRAWN and is_area != (self.kind == MarkKind.COMPLETE):
            raise InputError("a complete area needs a width and a height, and a cell has none")
        if isinstance(dossier, CountCase):
            count, mpp = dossier.count, dossier.slides[0].mpp
            if self.kind in (MarkKind.IMMATURE, MarkKind.COMPLETE):
                raise InputError("in a count, a mark adds or removes a cell")
            reach = (field_radius_um(count.field_mm2) + 0.01) / mpp
            if (
                count.x is None
                or count.y is None
                or math.dist(self.place, (count.x, count.y)) > reach
            ):
                raise InputError("the mark lies outside the peak field")

    @property
    def place(self) -> tuple[float, float]:
        return self.x, self.y

    def is_at(
        self, other: "MarkIn | Candidate", dossier: ReviewCase, reach_um: float = SAME_SPOT_UM
    ) -> bool:
        apart_um = math.dist(self.place, (other.x, other.y)) * dossier.slides[self.slide].mpp
        is_area = isinstance(other, MarkIn) and other.width > 0
        return self.slide == other.slide and (self.width > 0) == is_area and apart_um < reach_um


def standing_marks(
    session: Session, case_id: int, user_id: int, dossier: ReviewCase
) -> list[MarkIn]:
    rows = select(Mark).filter_by(case_id=case_id, user_id=user_id).order_by(Mark.id)
    standing: list[MarkIn] = []
    for mark in map(MarkIn.model_validate, session.scalars(rows)):
        standing = [each for each in standing if not mark.is_at(each, dossier)]
        standing += [mark] * (mark.kind != MarkKind.WITHDRAWN)
    return standing


def counted_cells(dossier: CountCase, marks: Iterable[MarkIn]) -> list[tuple[float, float]]:
    """The model's sure cells in the peak field, as one reviewer has corrected them."""
    marks = list(marks)
    return [
        (spot.x, spot.y)
        for spot in dossier.spots
        if spot.counted and not any(mark.is_at(spot, dossier) for mark in marks)
    ] + [mark.place for mark in marks if mark.kind == MarkKind.CELL]
