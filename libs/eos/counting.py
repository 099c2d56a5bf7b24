"""From a slide's cells to its peak count and its call, and from slides to a site's."""

import math
from collections.abc import Sequence
from enum import StrEnum
from typing import Any

import numpy as np
import pandas as pd
import shapely
from pydantic import BaseModel

from mucosa.libs.arrays import Array
from mucosa.libs.eos.detection import Detections
from mucosa.libs.eos.peak_field import densest_circle, disc_sums, within
from mucosa.libs.eos.settings import Counting
from mucosa.libs.status import Status, conclude

# A photograph that cuts more than this from the field would give too low a count.
MOST_FIELD_LOST = 0.05


class Call(StrEnum):
    ABOVE = "at or above threshold"
    BORDERLINE = "borderline"  # it takes the doubtful cells to reach the threshold
    BELOW = "below threshold"


class Count(BaseModel, frozen=True):
    """Unless the status is ok, there is a count only if it reaches the threshold anyway."""

    slide: str
    status: Status
    peak_count: int | None = None
    field_mm2: float
    # In the peak field; for a photograph smaller than a field, in its epithelium.
    per_mm2: float | None = None
    # The centre of the field that decides the call, in level-0 pixels.
    x: float | None = None
    y: float | None = None
    call: Call | None = None
    peak_count_with_doubtful: int | None = None
    epithelium_mm2: float = 0.0
    share_above_threshold: float | None = None
    reasons: list[str] = []


def field_radius_um(field_mm2: float) -> float:
    return 1000 * math.sqrt(field_mm2 / math.pi)


def field_counts(found: Detections, field_mm2: float) -> Array:
    """The sure cells in the field around each point of the epithelium's grid."""
    grid = found.coverage.epithelium
    size = np.array(grid.box[2:])
    squares = (found.counted(doubtful=False) // grid.mpp).astype(int).clip(0, size - 1)
    return disc_sums(squares, size, field_radius_um(field_mm2) / grid.mpp)


def cells_in_field(found: Detections, count: Count) -> pd.DataFrame:
    """The doubtful ones too, which are not `counted`."""
    centre = np.array([count.x, count.y], float) * found.coverage.mpp
    inside = within(found.points_um, centre, field_radius_um(count.field_mm2))
    cells = found.cells.assign(counted=found.is_counted(doubtful=False))
    return cells[inside & found.is_counted(doubtful=True)]


def count_slide(name: str, found: Detections, rule: Counting) -> Count:
    coverage, radius = found.coverage, field_radius_um(rule.field_mm2)
    about: dict[str, Any] = {"slide": name, "field_mm2": rule.field_mm2}
    if not coverage.read:
        status, reasons = conclude([coverage])
        return Count(**about, status=status, reasons=reasons)
    epithelium, sure = coverage.epithelium, found.counted(doubtful=False)
    about["epithelium_mm2"] = round(area := epithelium.mm2(epithelium.values), 4)
    width, height = np.array(coverage.size) * coverage.mpp
    frame = shapely.box(-width / 2, -height / 2, width / 2, height / 2)
    too_small = (frame & shapely.Point(0, 0).buffer(radius)).area < (
        1 - MOST_FIELD_LOST
    ) * rule.field_mm2 * 1e6
    lacks = []
    if too_small:
        lacks.append(
            f"{name} is smaller than one field: {width:.0f} × {height:.0f} µm, where the field "
            f"is {2 * radius:.0f} µm across"
        )
        about["per_mm2"] = (
            round(len(sure) / area, 1)
            if coverage.best_section_mm2 and not coverage.problems
            else None
        )
    elif coverage.best_section_mm2 < rule.min_epithelium_mm2:
        lacks.append(
            f"{name} shows {coverage.best_section_mm2:.2f} mm² of sure squamous epithelium in its "
            f"best section, and {rule.min_epithelium_mm2:g} mm² are needed"
        )
    status, reasons = conclude([coverage], lacks)
    about |= {"status": status, "reasons": reasons}

    peak, centre = densest_circle(sure, radius)
    if coverage.unfamiliar or (status != Status.OK and peak < rule.threshold):
        return Count(**about)
    most, doubtful_centre = densest_circle(found.counted(doubtful=True), radius)
    call = (
        Call.ABOVE
        if peak >= rule.threshold
        else Call.BORDERLINE
        if most >= rule.threshold
        else Call.BELOW
    )
    if most:
        # The field that someone must check is the one that decides the call.
        shown = centre if peak and call != Call.BORDERLINE else doubtful_centre
        about["x"], about["y"] = shown / coverage.mpp
    above = field_counts(found, rule.field_mm2)[epithelium.values] >= rule.threshold
    return Count(
        **{"per_mm2": round(peak / rule.field_mm2, 1)} | about,
        peak_count=peak,
        peak_count_with_doubtful=most,
        call=call,
        share_above_threshold=round(above.mean(), 3) if area else None,
    )


def count_site(counts: Sequence[Count]) -> Count:
    """That of its densest slide. Any slide without a count may hide a denser field."""
    status = Status.of_parts(each.status for each in counts)
    area = sum(each.epithelium_mm2 for each in counts)
    whole: dict[str, Any] = {
        "status": status,
        "epithelium_mm2": round(area, 4),
        "reasons": [reason for each in counts for reason in each.reasons],
    }
    by_density = sorted(counts, key=lambda each: -(each.peak_count or 0))
    deciding = min(by_density, key=lambda each: [*Call, None].index(each.call))
    if status != Status.OK and deciding.call != Call.ABOVE:
        return Count(slide=deciding.slide, field_mm2=deciding.field_mm2, **whole)
    above = sum(each.epithelium_mm2 * (each.share_above_threshold or 0) for each in counts)
    return deciding.model_copy(
        update=whole
        | by_density[0].model_dump(include={"peak_count", "per_mm2"})
        | {
            "peak_count_with_doubtful": max(each.peak_count_with_doubtful or 0 for each in counts),
            "share_above_threshold": round(above / area, 3) if area else None,
        }
    )
