"""Checks a slide file for problems before a long run."""

import contextlib

from pydantic import BaseModel, Field

from mucosa.libs.errors import InputError
from mucosa.libs.reports.pictures import fit_within, jpeg, tint
from mucosa.libs.slides.slide import Slide, SlideFile, describe_damage
from mucosa.libs.slides.tissue import (
    blank_message,
    describe_hidden,
    find_tissue,
    with_nominal_mpp,
)

GLASS_COLOUR = (0, 150, 60)
CHECKED_SIDE_PX = 4096


class Preflight(BaseModel):
    """Holds a slide's format, size, tissue area and problems, and a JPEG preview of its tissue."""

    format: str = ""
    width: int | None = None
    height: int | None = None
    levels: int | None = None
    mpp: float | None = None
    tissue_mm2: float | None = None
    sections: int | None = None
    problems: list[str] = []
    preview: bytes = Field(b"", exclude=True)


def inspect(file: SlideFile, *, every_tile: bool) -> Preflight:
    """Opens a slide, finds its tissue, and reports what would hinder a run.

    With `every_tile`, it also decodes all the tissue at full resolution to find damaged tiles.
    """
    slide = Slide(file)
    report = Preflight(
        format=slide.pyramid.format,
        width=slide.width,
        height=slide.height,
        levels=len(slide.pyramid.levels),
    )
    try:
        slide.require_cell_detail()
    except InputError as error:
        report.problems.append(str(error))
    with contextlib.suppress(InputError):
        report.mpp = slide.mpp
    slide = with_nominal_mpp(slide)
    try:
        tissue = find_tissue(slide)
    except InputError as error:
        report.problems.append(str(error))
        return report

    damage = list(tissue.damage)
    if every_tile:
        for box in slide.bounds().split(CHECKED_SIDE_PX):
            if tissue.sections.under(box, slide.mpp).any():
                damage += slide.read_with_damage(box)[1]
    if damage:
        report.problems.append(describe_damage(slide.name, damage))
    elif not tissue.area_mm2:
        report.problems.append(blank_message(slide.name))
    if hidden := describe_hidden(tissue, slide):
        report.problems.append(hidden)
    if report.mpp:
        report.tissue_mm2 = round(tissue.area_mm2, 3)
        report.sections = int(tissue.sections.values.max())
    masked = tint(tissue.preview, tissue.sections.values == 0, GLASS_COLOUR, 0.25)
    report.preview = jpeg(fit_within(masked, 420, 420))
    return report
