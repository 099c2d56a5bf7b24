"""Compares detections with labels: by cell, by marked area, and by call."""

from collections.abc import Sequence

import numpy as np
import shapely
from pydantic import BaseModel

from mucosa.libs.arrays import Mask, Points
from mucosa.libs.cells.labels import LabelledSlide, covers
from mucosa.libs.cells.matching import match_points
from mucosa.libs.eos.anatomy import EPITHELIUM
from mucosa.libs.eos.counting import Call, Count, count_slide, field_radius_um
from mucosa.libs.eos.detection import Detections
from mucosa.libs.eos.model import DetectionMetrics
from mucosa.libs.eos.peak_field import densest_circle
from mucosa.libs.eos.settings import Counting
from mucosa.libs.io.labels import HEALTHY
from mucosa.libs.metrics import Proportion

Pair = tuple[LabelledSlide, Detections]


class AreaCount(BaseModel, frozen=True):
    """Holds the numbers of detected and of labelled cells in one completely marked area."""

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
        """Returns how far the count lies outside the range that the labels leave open."""
        return self.found - min(max(self.found, self.labelled), self.labelled_with_uncertain)


class CallComparison(BaseModel, frozen=True):
    """Holds a slide's count, and whether the slide truly reaches the threshold."""

    count: Count
    # This is None where neither the manifest nor the annotations say.
    truly_above: bool | None


class Evaluation(BaseModel, frozen=True):
    """Holds the metrics of a model on labelled slides."""

    overall: DetectionMetrics
    by_patient: dict[str, DetectionMetrics]
    areas: list[AreaCount]
    areas_in_range: Proportion
    mean_absolute_error: float | None
    calls: list[CallComparison]
    # A borderline call, or none, does not agree.
    calls_agreeing: Proportion


def evaluate(pairs: Sequence[Pair], settings: Counting, match_um: float) -> Evaluation:
    """Compares the detections of each slide with its labels.

    A detection finds a labelled cell if it lies within `match_um` of it.
    """
    areas = [area for pair in pairs for area in _areas(*pair)]
    calls = [
        CallComparison(
            count=count_slide(slide.entry.name, detections, settings),
            truly_above=_truth(slide, settings),
        )
        for slide, detections in pairs
    ]
    agreeing = [
        call.count.call == (Call.ABOVE if call.truly_above else Call.BELOW)
        for call in calls
        if call.truly_above is not None
    ]
    errors = [abs(area.error) for area in areas]
    return Evaluation(
        overall=detection_metrics(pairs, match_um),
        by_patient={
            patient: detection_metrics(
                [
                    (slide, detections)
                    for slide, detections in pairs
                    if slide.entry.patient == patient
                ],
                match_um,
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
    """Returns the precision, recall and F1 of the sure cells in completely marked tissue."""
    true_positives = 0
    false_positives = 0
    for slide, detections in pairs:
        sure_um = detections.points_um[detections.cells["sure"]]
        is_true, is_false = match_detections(slide, sure_um, match_um)
        true_positives += int(is_true.sum())
        false_positives += int(is_false.sum())
    labelled = count_labelled(pairs)
    total = true_positives + false_positives + labelled
    return DetectionMetrics(
        precision=Proportion.of(true_positives, true_positives + false_positives),
        recall=Proportion.of(true_positives, labelled),
        f1=round(2 * true_positives / total, 4) if total else None,
    )


def count_labelled(pairs: Sequence[Pair]) -> int:
    """Returns the number of labelled cells in completely marked tissue."""
    return sum(int(covers(slide.marked, slide.cells).sum()) for slide, _ in pairs)


def match_detections(slide: LabelledSlide, points_um: Points, match_um: float) -> tuple[Mask, Mask]:
    """Marks the true and the false positives in completely marked tissue.

    The points must be sorted best first.
    """
    matched = match_points(slide, points_um, match_um)
    # The last entry stands for the points that found no cell.
    is_marked = np.append(covers(slide.marked, slide.cells), False)
    return is_marked[matched.cell_indices], matched.is_false


def _areas(slide: LabelledSlide, detections: Detections) -> list[AreaCount]:
    points_um = detections.points_um
    areas = []
    for part in shapely.get_parts(slide.marked):
        if not part.area:
            continue
        inside = covers(part, points_um)
        labelled = int(covers(part, slide.cells).sum())
        left_um, top_um, _, _ = part.bounds
        areas.append(
            AreaCount(
                slide=slide.entry.name,
                x=round(left_um / detections.coverage.mpp),
                y=round(top_um / detections.coverage.mpp),
                mm2=round(part.area / 1e6, 4),
                found=int(detections.cells["sure"][inside].sum()),
                found_with_doubtful=int(inside.sum()),
                labelled=labelled,
                labelled_with_uncertain=labelled + int(covers(part, slide.uncertain).sum()),
            )
        )
    return areas


def _truth(slide: LabelledSlide, settings: Counting) -> bool | None:
    """Returns whether the slide reaches the threshold, by its manifest row or else its labels."""
    entry = slide.entry
    if entry.peak_count is not None:
        return entry.peak_count >= settings.threshold
    if entry.label.casefold() == "eoe" or HEALTHY.fullmatch(entry.label):
        return entry.label.casefold() == "eoe"
    if EPITHELIUM not in slide.layers:
        return None
    cells_um = slide.cells[covers(slide.layers[EPITHELIUM], slide.cells)]
    peak, _ = densest_circle(cells_um, field_radius_um(settings.field_mm2))
    above = peak >= settings.threshold
    return above if above or entry.complete else None
