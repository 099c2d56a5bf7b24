"""Collects a whole evaluation for `summary.json` and a report."""

from collections.abc import Mapping, Sequence

from pydantic import BaseModel, Field

from mucosa.libs.hca.card import SearchMetrics
from mucosa.libs.hca.evaluation.matches import SlideMatches
from mucosa.libs.hca.evaluation.metrics import (
    Curve,
    SpecimenRank,
    breakdown,
    by_kind,
    search_metrics,
    specimen_ranks,
)
from mucosa.libs.reports.charts import panels, png

ALL_LEVELS = "all levels"


class SearchEvaluation(BaseModel, frozen=True):
    """Holds the tables and the chart of an evaluation, with photographs and slides apart."""

    overall: list[SearchMetrics]
    groups: list[SearchMetrics]
    variants: list[SearchMetrics]
    specimens: dict[str, list[SpecimenRank]]
    chart: bytes = Field(exclude=True)


def evaluate_searches(
    variants: Mapping[str, Sequence[SlideMatches]], likely: float
) -> SearchEvaluation:
    """Evaluates the full search in detail, and any variants of it overall.

    `variants` holds the same slides, searched with `ALL_LEVELS` and in any other way.
    """
    kinds = {variant: by_kind(slides) for variant, slides in variants.items()}
    full = kinds[ALL_LEVELS]
    return SearchEvaluation(
        overall=[search_metrics(kind, slides, likely) for kind, slides in full.items()],
        groups=[
            metrics for kind, slides in full.items() for metrics in breakdown(kind, slides, likely)
        ],
        variants=[
            search_metrics(f"{kind}, {variant}", kinds[variant][kind], likely)
            for kind in full
            for variant in variants
            if variant != ALL_LEVELS
        ],
        specimens={kind: list(specimen_ranks(slides)) for kind, slides in full.items()},
        chart=_chart(
            {kind: {variant: Curve.of(kinds[variant][kind]) for variant in kinds} for kind in full}
        ),
    )


def _chart(curves: Mapping[str, Mapping[str, Curve]]) -> bytes:
    rows = panels(len(curves), 2)
    for (roc, froc), (kind, variants) in zip(rows, curves.items(), strict=True):
        for name, curve in variants.items():
            sensitivity = 100 * curve.cells_found / max(1, curve.cells)
            style = {"label": name, "where": "post", "linewidth": 2.5 if name == ALL_LEVELS else 1}
            false_positive_rate = 100 * curve.alarmed_windows / max(1, curve.negative_windows)
            roc.step(false_positive_rate, sensitivity, **style)
            froc.step(curve.false_alarms / (curve.area_mm2 or 1), sensitivity, **style)
        roc.set(title=f"ROC, {kind}", xlabel="100 − specificity (%)", xlim=(0, 2))
        roc.set(ylabel="sensitivity (%)", ylim=(0, 101))
        froc.set(title=f"FROC, {kind}", xlabel="false alarms per mm²", xlim=(0, 8))
        froc.set_ylim(0, 101)
        froc.legend(loc="lower right")
    return png(rows)
