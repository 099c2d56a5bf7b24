"""Holds detections against labels: by cell, by marked area, and by call."""

from collections.abc import Sequence

import numpy as np
import shapely
from pydantic import BaseModel

from mucosa.libs.arrays import Array, Points
from mucosa.libs.cells.labels import LabelledSlide, covers, distances
from mucosa.libs.eos.anatomy import EPITHELIUM
from mucosa.libs.eos.counting import Call, Count, count_slide, field_radius_um
from mucosa.libs.eos.detection import Detections
from mucosa.libs.eos.model import DetectionMetrics
from mucosa.libs.eos.peak_field import densest_circle
from mucosa.libs.eos.settings import Counting
from mucosa.libs.io.labels import HEALTHY
from mucosa.libs.metrics import Proportion, match

Pair = tuple[LabelledSlide, Detections]


class Area(BaseModel, frozen=True):
    slide: str
    x: int
    y: int
    mm2: float
    found: int
    found_with_doubtful: int
    labelled: int
    labelled_with_uncertain: int

    @property
    def error(self) -> int:
        """How far the count lies outside the range that the labels leave open."""
        return self.found - min(max(self.found, self.labelled), self.labelled_with_uncertain)


class Compared(BaseModel, frozen=True):
    count: Count
    # None where neither the manifest nor the annotations say.
    truly_above: bool | None


class Evaluation(BaseModel, frozen=True):
    overall: DetectionMetrics
    by_patient: dict[str, DetectionMetrics]
    areas: list[Area]
    areas_in_range: Proportion
    mean_absolute_error: float | None
    calls: list[Compared]
    # A borderline call, or none, does not agree.
    calls_agreeing: Proportion


def evaluate(pairs: Sequence[Pair], rule: Counting, match_um: float) -> Evaluation:
    areas = [area for pair in pairs for area in _areas(*pair)]
    calls = [
        Compared(count=count_slide(slide.entry.name, found, rule), truly_above=_truth(slide, rule))
        for slide, found in pairs
    ]
    agreeing = [
        each.count.call == (Call.ABOVE if each.truly_above else Call.BELOW)
        for each in calls
        if each.truly_above is not None
    ]
    errors = [abs(area.error) for area in areas]
    return Evaluation(
        overall=detection_metrics(pairs, match_um),
        by_patient={
            patient: detection_metrics(
                [pair for pair in pairs if pair[0].entry.patient == patient], match_um
            )
            for patient in sorted({slide.entry.patient for slide, _ in pairs})
        },
        areas=areas,
        areas_in_range=Proportion.of(errors.count(0), len(errors)),
        mean_absolute_error=round(float(np.mean(errors)), 2) if errors else None,
        calls=calls,
        calls_agreeing=Proportion.of(sum(agreeing), len(agreeing)),
    )


def detection_metrics(pairs: Sequence[Pair], match_um: float) -> DetectionMetrics:
    verdicts = [
        match_detections(slide, found.points_um[found.cells["sure"]], match_um)
        for slide, found in pairs
    ]
    true, false = (sum(int((each == kind).sum()) for each in verdicts) for kind in (1, -1))
    cells = sum(int(covers(slide.marked, slide.cells).sum()) for slide, _ in pairs)
    total = true + false + cells
    return DetectionMetrics(
        precision=Proportion.of(true, true + false),
        recall=Proportion.of(true, cells),
        f1=round(2 * true / total, 4) if total else None,
    )


def match_detections(slide: LabelledSlide, points: Points, match_um: float) -> Array:
    """For each point, given best first: 1 on a cell, −1 if false, and 0 where nothing is known."""
    matches = match(points, slide.cells, match_um)
    counted = np.append(covers(slide.marked, slide.cells), False)[matches]
    false = covers(slide.marked, points) & (distances(points, slide.uncertain) > match_um)
    return np.where(matches >= 0, counted, -false.astype(int))


def _areas(slide: LabelledSlide, found: Detections) -> list[Area]:
    points, areas = found.points_um, []
    for part in (each for each in shapely.get_parts(slide.marked) if each.area):
        inside, labelled = covers(part, points), int(covers(part, slide.cells).sum())
        areas.append(
            Area(
                slide=slide.entry.name,
                x=round(part.bounds[0] / found.coverage.mpp),
                y=round(part.bounds[1] / found.coverage.mpp),
                mm2=round(part.area / 1e6, 4),
                found=int(found.cells["sure"][inside].sum()),
                found_with_doubtful=int(inside.sum()),
                labelled=labelled,
                labelled_with_uncertain=labelled + int(covers(part, slide.uncertain).sum()),
            )
        )
    return areas


def _truth(slide: LabelledSlide, rule: Counting) -> bool | None:
    entry = slide.entry
    if entry.peak_count is not None:
        return entry.peak_count >= rule.threshold
    if entry.label.casefold() == "eoe" or HEALTHY.fullmatch(entry.label):
        return entry.label.casefold() == "eoe"
    if EPITHELIUM not in slide.layers:
        return None
    cells = slide.cells[covers(slide.layers[EPITHELIUM], slide.cells)]
    above = densest_circle(cells, field_radius_um(rule.field_mm2))[0] >= rule.threshold
    return above if above or entry.complete else None
