"""Turns a slide's cells into its peak count and call, and pools the slides of a site."""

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
MAX_FIELD_LOST = 0.05


class Call(StrEnum):
    """Says how a peak count compares with the threshold. The highest call comes first."""

    ABOVE = "at or above threshold"
    BORDERLINE = "borderline"  # Only the doubtful cells make it reach the threshold.
    BELOW = "below threshold"


class Count(BaseModel, frozen=True):
    """Holds the peak count of a slide or a site.

    Unless the status is ok, there is a count only if it reaches the threshold anyway.
    """

    slide: str
    status: Status
    peak_count: int | None = None
    field_mm2: float
    # This is the density in the peak field, or in the epithelium of a photograph smaller than one.
    per_mm2: float | None = None
    # This is the centre of the field that decides the call, in level-0 pixels.
    x: float | None = None
    y: float | None = None
    call: Call | None = None
    peak_count_with_doubtful: int | None = None
    epithelium_mm2: float = 0.0
    share_above_threshold: float | None = None
    reasons: list[str] = []


def field_radius_um(field_mm2: float) -> float:
    """Returns the radius of a circular field of this area."""
    return 1000 * math.sqrt(field_mm2 / math.pi)


def field_counts(detections: Detections, field_mm2: float) -> Array:
    """Returns the number of sure cells in the field around each pixel of the epithelium's grid."""
    grid = detections.coverage.epithelium
    size = np.array([grid.box.width, grid.box.height])
    squares = (detections.counted(doubtful=False) // grid.mpp).astype(int).clip(0, size - 1)
    return disc_sums(squares, size, field_radius_um(field_mm2) / grid.mpp)


def cells_in_field(detections: Detections, count: Count) -> pd.DataFrame:
    """Returns the sure and the doubtful cells in a count's field. Only the sure are `counted`."""
    centre_um = np.array([count.x, count.y], float) * detections.coverage.mpp
    inside = within(detections.points_um, centre_um, field_radius_um(count.field_mm2))
    cells = detections.cells.assign(counted=detections.is_counted(doubtful=False))
    return cells[inside & detections.is_counted(doubtful=True)]


def count_slide(name: str, detections: Detections, settings: Counting) -> Count:
    """Finds the densest field of a slide, and returns its count, its call and its status."""
    coverage = detections.coverage
    fields: dict[str, Any] = {"slide": name, "field_mm2": settings.field_mm2}
    if not coverage.read:
        status, reasons = conclude([coverage])
        return Count(**fields, status=status, reasons=reasons)

    epithelium = coverage.epithelium
    epithelium_mm2 = epithelium.mm2(epithelium.values)
    sure_um = detections.counted(doubtful=False)
    radius_um = field_radius_um(settings.field_mm2)
    width_um, height_um = np.array(coverage.size) * coverage.mpp
    frame = shapely.box(-width_um / 2, -height_um / 2, width_um / 2, height_um / 2)
    visible_field = frame & shapely.Point(0, 0).buffer(radius_um)
    shortfalls = []
    if visible_field.area < (1 - MAX_FIELD_LOST) * settings.field_mm2 * 1e6:
        shortfalls.append(
            f"{name} is smaller than one field: {width_um:.0f} × {height_um:.0f} µm, where the "
            f"field is {2 * radius_um:.0f} µm across"
        )
        has_density = coverage.best_section_mm2 and not coverage.problems
        fields["per_mm2"] = round(len(sure_um) / epithelium_mm2, 1) if has_density else None
    elif coverage.best_section_mm2 < settings.min_epithelium_mm2:
        shortfalls.append(
            f"{name} shows {coverage.best_section_mm2:.2f} mm² of sure squamous epithelium in its "
            f"best section, and {settings.min_epithelium_mm2:g} mm² are needed"
        )
    status, reasons = conclude([coverage], shortfalls)
    fields |= {"status": status, "reasons": reasons, "epithelium_mm2": round(epithelium_mm2, 4)}

    peak, centre_um = densest_circle(sure_um, radius_um)
    if coverage.unfamiliar or (status != Status.OK and peak < settings.threshold):
        return Count(**fields)
    peak_with_doubtful, doubtful_centre_um = densest_circle(
        detections.counted(doubtful=True), radius_um
    )
    if peak >= settings.threshold:
        call = Call.ABOVE
    elif peak_with_doubtful >= settings.threshold:
        call = Call.BORDERLINE
    else:
        call = Call.BELOW
    if peak_with_doubtful:
        # The field that someone must check is the one that decides the call.
        shown_um = centre_um if peak and call != Call.BORDERLINE else doubtful_centre_um
        fields["x"], fields["y"] = shown_um / coverage.mpp
    fields.setdefault("per_mm2", round(peak / settings.field_mm2, 1))
    is_above = field_counts(detections, settings.field_mm2)[epithelium.values] >= settings.threshold
    return Count(
        **fields,
        peak_count=peak,
        peak_count_with_doubtful=peak_with_doubtful,
        call=call,
        share_above_threshold=round(is_above.mean(), 3) if epithelium_mm2 else None,
    )


def count_site(counts: Sequence[Count]) -> Count:
    """Returns a site's count, whose peak is the highest of its slides.

    A slide without a count may hide a denser field. So unless every slide is ok, the site has a
    count only if it reaches the threshold anyway.
    """
    status = Status.of_parts(count.status for count in counts)
    epithelium_mm2 = sum(count.epithelium_mm2 for count in counts)
    pooled: dict[str, Any] = {
        "status": status,
        "epithelium_mm2": round(epithelium_mm2, 4),
        "reasons": [reason for count in counts for reason in count.reasons],
    }
    by_density = sorted(counts, key=lambda count: -(count.peak_count or 0))
    # The slide with the highest call decides, and the densest of them if several share it.
    deciding = min(by_density, key=lambda count: [*Call, None].index(count.call))
    if status != Status.OK and deciding.call != Call.ABOVE:
        return Count(slide=deciding.slide, field_mm2=deciding.field_mm2, **pooled)
    above_mm2 = sum(count.epithelium_mm2 * (count.share_above_threshold or 0) for count in counts)
    pooled |= {
        "peak_count": by_density[0].peak_count,
        "per_mm2": by_density[0].per_mm2,
        "peak_count_with_doubtful": max(count.peak_count_with_doubtful or 0 for count in counts),
        "share_above_threshold": round(above_mm2 / epithelium_mm2, 3) if epithelium_mm2 else None,
    }
    return deciding.model_copy(update=pooled)
