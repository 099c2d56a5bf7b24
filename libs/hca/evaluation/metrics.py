"""Computes the paper's metrics: by cell, and by what a specimen's reader would be shown."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import pandas as pd
from pydantic import BaseModel

from mucosa.libs.arrays import Array
from mucosa.libs.hca.anatomy import BOWEL
from mucosa.libs.hca.card import SearchMetrics
from mucosa.libs.hca.evaluation.matches import MISSED, SlideMatches
from mucosa.libs.hca.specimen import SET_SIZE, SETS, rank
from mucosa.libs.manifest import ManifestEntry
from mucosa.libs.metrics import Proportion
from mucosa.libs.slides.formats import PHOTO

Key = TypeVar("Key")


class SpecimenRank(BaseModel, frozen=True):
    """Holds where one specimen's labelled cells came in its ranking and in its sets."""

    case: str
    specimen: str
    cells: int
    # These count from 1, and are None if no labelled cell was found, or none was shown.
    first_true_rank: int | None
    first_true_set: int | None
    cells_in_first_36: int
    shown_from_mucosa: int
    cells_ruled_out: int
    # This is the share of the tissue with a labelled layer that the map has right.
    layer_accuracy: float | None
    top3_score: float | None


@dataclass(frozen=True)
class Curve:
    """Holds the counts behind the ROC and FROC curves, at each threshold from the highest down."""

    thresholds: Array
    cells_found: Array
    false_alarms: Array
    alarmed_windows: Array
    cells: int
    negative_windows: int
    area_mm2: float

    @classmethod
    def of(cls, slides: Sequence[SlideMatches], cell_type: str | None = None) -> "Curve":
        """Pools these slides. With a `cell_type`, only the labelled cells of that type count."""
        cell_scores = np.concatenate([matches.cell_scores for matches in slides])
        if cell_type:
            classes = np.concatenate([matches.slide.cell_classes for matches in slides])
            cell_scores = cell_scores[classes == cell_type]
        false_scores = np.concatenate(
            [
                matches.findings.candidates["score"][matches.candidates["false"]]
                for matches in slides
            ]
        )
        window_scores = np.concatenate([matches.alarmed_window_scores for matches in slides])
        thresholds = np.unique([np.inf, *cell_scores[cell_scores > MISSED], *false_scores])[::-1]

        def count_reaching(scores: Array) -> Array:
            return len(scores) - np.searchsorted(np.sort(scores), thresholds)

        return cls(
            thresholds=thresholds,
            cells_found=count_reaching(cell_scores),
            false_alarms=count_reaching(false_scores),
            alarmed_windows=count_reaching(window_scores),
            cells=len(cell_scores),
            negative_windows=sum(matches.negative_windows for matches in slides),
            area_mm2=sum(matches.area_mm2 for matches in slides),
        )

    def best_sensitivity(self, allowed: Array) -> Proportion:
        """Returns the highest sensitivity at any of the thresholds that `allowed` marks."""
        return Proportion.of(int(self.cells_found[allowed].max()), self.cells)

    @property
    def average_precision(self) -> float | None:
        """Returns the area under the precision-recall curve, or None if no cell is labelled."""
        if not self.cells:
            return None
        precision = self.cells_found[1:] / (self.cells_found + self.false_alarms)[1:]
        return round(float(np.diff(self.cells_found) @ precision) / self.cells, 3)


def search_metrics(
    group: str, slides: Sequence[SlideMatches], likely: float, cell_type: str | None = None
) -> SearchMetrics:
    """Returns the metrics of these slides together, under the name `group`.

    `likely` is the threshold for the plain sensitivity and specificity.
    """
    curve = Curve.of(slides, cell_type)
    negatives = curve.negative_windows
    is_likely = curve.thresholds >= likely
    first_sets = [
        specimen.first_true_set for specimen in specimen_ranks(slides, cell_type) if specimen.cells
    ]

    def found_within(sets: int) -> Proportion:
        return Proportion.of(
            sum(first is not None and first <= sets for first in first_sets), len(first_sets)
        )

    def sensitivity(allowed: Array) -> Proportion:
        # With no marked background there is no rate of false alarms to hold fixed.
        return curve.best_sensitivity(allowed) if negatives else Proportion.of(0, 0)

    return SearchMetrics(
        group=group,
        area_mm2=round(curve.area_mm2, 2),
        sensitivity=curve.best_sensitivity(is_likely),
        specificity=Proportion.of(
            negatives - int(curve.alarmed_windows[is_likely].max()), negatives
        ),
        sensitivity_at_99_specificity=sensitivity(curve.alarmed_windows <= 0.01 * negatives),
        sensitivity_at_2_per_mm2=sensitivity(curve.false_alarms <= 2 * curve.area_mm2),
        average_precision=curve.average_precision,
        specimens_in_first_set=found_within(1),
        specimens_in_3_sets=found_within(3),
        specimens_in_12_sets=found_within(SETS),
    )


def specimen_ranks(
    slides: Iterable[SlideMatches], cell_type: str | None = None
) -> Iterator[SpecimenRank]:
    """Ranks each specimen's candidates as a search does, and yields where its true ones came."""
    for specimen, group in _grouped(slides, lambda row: row.specimen).items():
        ranked = rank({matches.slide.entry.name: matches.findings for matches in group})
        labels = pd.concat({matches.slide.entry.name: matches.candidates for matches in group})
        ranked = ranked.join(labels, on=["slide", "rank_on_slide"])
        true = ranked[ranked["true"]]
        classes = np.concatenate([matches.slide.cell_classes for matches in group])
        if cell_type:
            true = true[true["labelled_as"] == cell_type]
            classes = classes[classes == cell_type]
        true_images = true["image"][true["image"] > 0]
        correct_px = sum(matches.correct_layer_px for matches in group)
        labelled_px = sum(matches.labelled_layer_px for matches in group)
        yield SpecimenRank(
            case=specimen.case,
            specimen=specimen.name,
            cells=len(classes),
            first_true_rank=true.index[0] + 1 if len(true) else None,
            first_true_set=math.ceil(true_images.min() / SET_SIZE) if len(true_images) else None,
            cells_in_first_36=int((true.index < SETS * SET_SIZE).sum()),
            shown_from_mucosa=ranked["in_mucosa"][ranked["image"] > 0].sum(),
            cells_ruled_out=sum(matches.cells_ruled_out for matches in group),
            layer_accuracy=correct_px / labelled_px if labelled_px else None,
            top3_score=ranked["score"][:3].mean() if len(ranked) else None,
        )


def by_kind(slides: Iterable[SlideMatches]) -> dict[str, list[SlideMatches]]:
    """Separates photographs from whole slides.

    A photograph is usually centred on a find, so the two are never pooled.
    """
    return _grouped(
        slides, lambda row: "photographs" if row.path.suffix.lower() in PHOTO else "slides"
    )


def breakdown(kind: str, slides: Sequence[SlideMatches], likely: float) -> Iterator[SearchMetrics]:
    """Yields the metrics by patient, scanner, age and type of cell, wherever there are several."""
    columns: dict[str, Callable[[ManifestEntry], str]] = {
        "patient": lambda row: row.patient,
        "scanner": lambda row: row.scanner or "unknown",
        "age": _age_band,
    }
    for column, value_of in columns.items():
        groups = _grouped(slides, value_of)
        if len(groups) > 1:
            for value, group in groups.items():
                yield search_metrics(f"{kind}, {column} {value}", group, likely)
    cell_types = [
        name
        for name in BOWEL.targets
        if any(name in matches.slide.cell_classes for matches in slides)
    ]
    if len(cell_types) > 1:
        for name in cell_types:
            yield search_metrics(f"{kind}, {name}", slides, likely, name)


def _grouped(
    slides: Iterable[SlideMatches], key_of: Callable[[ManifestEntry], Key]
) -> dict[Key, list[SlideMatches]]:
    groups = defaultdict(list)
    for matches in slides:
        groups[key_of(matches.slide.entry)].append(matches)
    return dict(groups)


def _age_band(row: ManifestEntry) -> str:
    if row.age_years is None:
        return "unknown"
    bands = {"under 1 month": 1 / 12, "1 to 12 months": 1, "1 to 17 years": 18}
    return next((band for band, end in bands.items() if row.age_years < end), "18 years and over")
