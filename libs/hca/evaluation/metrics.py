"""The paper's evaluation: by cell, and by what a specimen's reader would be shown."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from pydantic import BaseModel

from mucosa.libs.arrays import Array
from mucosa.libs.hca.anatomy import BOWEL
from mucosa.libs.hca.card import SearchMetrics
from mucosa.libs.hca.evaluation.matches import MISSED, SlideMatches
from mucosa.libs.hca.specimen import SET_SIZE, SETS, rank
from mucosa.libs.manifest import ManifestRow
from mucosa.libs.metrics import Proportion
from mucosa.libs.slides.formats import PHOTO


class SpecimenRank(BaseModel, frozen=True):
    case: str
    specimen: str
    cells: int
    # Counted from 1; None where no labelled cell was found, or shown.
    first_true_rank: int | None
    first_true_set: int | None
    cells_in_first_36: int
    shown_from_mucosa: int
    cells_ruled_out: int
    # The share of the tissue with a labelled layer that the map has right.
    layer_accuracy: float | None
    top3_score: float | None


@dataclass(frozen=True)
class Curve:
    """At each threshold, from the highest down."""

    thresholds: Array
    cells_found: Array
    false_alarms: Array
    alarmed_windows: Array
    cells: int
    windows: int
    area_mm2: float

    @classmethod
    def of(cls, slides: Sequence[SlideMatches], cell_type: str | None = None) -> "Curve":
        cells = np.concatenate(
            [
                each.cell_scores[each.slide.cell_classes == cell_type]
                if cell_type
                else each.cell_scores
                for each in slides
            ]
        )
        false = np.concatenate(
            [each.findings.candidates["score"][each.candidates["false"]] for each in slides]
        )
        windows = np.concatenate([each.alarmed_window_scores for each in slides])
        thresholds = np.unique([np.inf, *cells[cells > MISSED], *false])[::-1]
        found, alarms, alarmed = (
            len(scores) - np.searchsorted(np.sort(scores), thresholds)
            for scores in (cells, false, windows)
        )
        totals = sum(each.windows for each in slides), sum(each.area_mm2 for each in slides)
        return cls(thresholds, found, alarms, alarmed, len(cells), *totals)

    def sensitivity_while(self, allowed: Array) -> Proportion:
        return Proportion.of(int(self.cells_found[allowed].max()), self.cells)

    @property
    def average_precision(self) -> float | None:
        precision = self.cells_found[1:] / (self.cells_found + self.false_alarms)[1:]
        return (
            round(float(np.diff(self.cells_found) @ precision) / self.cells, 3)
            if self.cells
            else None
        )


def search_metrics(
    group: str, slides: Sequence[SlideMatches], likely: float, cell_type: str | None = None
) -> SearchMetrics:
    curve = Curve.of(slides, cell_type)
    called = curve.thresholds >= likely
    first_sets = [each.first_true_set for each in specimen_ranks(slides, cell_type) if each.cells]

    def within(sets: int) -> Proportion:
        return Proportion.of(
            sum(first is not None and first <= sets for first in first_sets), len(first_sets)
        )

    def sensitivity(allowed: Array) -> Proportion:
        # With no marked background there is no rate of false alarms to hold fixed.
        return curve.sensitivity_while(allowed) if curve.windows else Proportion.of(0, 0)

    return SearchMetrics(
        group=group,
        area_mm2=round(curve.area_mm2, 2),
        sensitivity=curve.sensitivity_while(called),
        specificity=Proportion.of(
            curve.windows - int(curve.alarmed_windows[called].max()), curve.windows
        ),
        sensitivity_at_99_specificity=sensitivity(curve.alarmed_windows <= 0.01 * curve.windows),
        sensitivity_at_2_per_mm2=sensitivity(curve.false_alarms <= 2 * curve.area_mm2),
        average_precision=curve.average_precision,
        specimens_in_first_set=within(1),
        specimens_in_3_sets=within(3),
        specimens_in_12_sets=within(SETS),
    )


def specimen_ranks(
    slides: Iterable[SlideMatches], cell_type: str | None = None
) -> Iterator[SpecimenRank]:
    groups = defaultdict(list)
    for each in slides:
        groups[each.slide.entry.specimen].append(each)
    for specimen, group in groups.items():
        ranked = rank({each.slide.entry.name: each.findings for each in group})
        verdicts = pd.concat({each.slide.entry.name: each.candidates for each in group})
        ranked = ranked.join(verdicts, on=["slide", "rank_on_slide"])
        true = ranked[ranked["true"] & (ranked["labelled_as"] == cell_type if cell_type else True)]
        shown = true["image"][true["image"] > 0]
        classes = np.concatenate([each.slide.cell_classes for each in group])
        right, labelled = np.sum([each.layer_pixels for each in group], axis=0)
        yield SpecimenRank(
            case=specimen.case,
            specimen=specimen.name,
            cells=int(np.sum(classes == cell_type)) if cell_type else len(classes),
            first_true_rank=true.index[0] + 1 if len(true) else None,
            first_true_set=-(-shown.min() // SET_SIZE) if len(shown) else None,
            cells_in_first_36=int((true.index < SETS * SET_SIZE).sum()),
            shown_from_mucosa=ranked["in_mucosa"][ranked["image"] > 0].sum(),
            cells_ruled_out=sum(each.cells_ruled_out for each in group),
            layer_accuracy=right / labelled if labelled else None,
            top3_score=ranked["score"][:3].mean() if len(ranked) else None,
        )


def by_kind(slides: Iterable[SlideMatches]) -> dict[str, list[SlideMatches]]:
    """Photographs are usually centred on a find, so they are never pooled with whole slides."""
    return _grouped(
        slides, lambda entry: "photographs" if entry.path.suffix.lower() in PHOTO else "slides"
    )


def breakdown(kind: str, slides: Sequence[SlideMatches], likely: float) -> Iterator[SearchMetrics]:
    """By patient, scanner, age and type of cell, wherever that divides the slides."""
    columns: dict[str, Callable[[ManifestRow], str]] = {
        "patient": lambda entry: entry.patient,
        "scanner": lambda entry: entry.scanner or "unknown",
        "age": _age_band,
    }
    for column, value_of in columns.items():
        groups = _grouped(slides, value_of)
        for value, group in groups.items() if len(groups) > 1 else ():
            yield search_metrics(f"{kind}, {column} {value}", group, likely)
    types = [
        name for name in BOWEL.targets if any(name in each.slide.cell_classes for each in slides)
    ]
    for name in types if len(types) > 1 else ():
        yield search_metrics(f"{kind}, {name}", slides, likely, name)


def _grouped(
    slides: Iterable[SlideMatches], value_of: Callable[[ManifestRow], str]
) -> dict[str, list[SlideMatches]]:
    groups = defaultdict(list)
    for each in slides:
        groups[value_of(each.slide.entry)].append(each)
    return dict(groups)


def _age_band(entry: ManifestRow) -> str:
    if entry.age_years is None:
        return "unknown"
    bands = {"under 1 month": 1 / 12, "1 to 12 months": 1, "1 to 17 years": 18}
    return next((band for band, end in bands.items() if entry.age_years < end), "18 years and over")
