"""Holds the scores against the manifest's clinical columns."""

import itertools
from collections.abc import Sequence

import numpy as np
import pandas as pd
from pydantic import BaseModel
from scipy.stats import kruskal, spearmanr

from mucosa.libs.mrna.analysis.evaluation import Experiment
from mucosa.libs.mrna.model import ScoreCard

SERUM_IGE = "serum_ige"


class Correlation(BaseModel, frozen=True):
    score: str
    column: str
    patients: int
    spearman: float
    p: float


class Group(BaseModel, frozen=True):
    name: str
    patients: int
    medians: dict[str, float | None]


class Clinical(BaseModel, frozen=True):
    correlations: list[Correlation]
    groups: list[Group]
    # Kruskal-Wallis, across the groups.
    groups_differ_p: dict[str, float]


def relate(
    trials: Sequence[Experiment], card: ScoreCard, columns: Sequence[str], elevated_ige: float
) -> Clinical:
    """Each patient counts once, by their first sample in `trials`."""
    score, marker = f"p({card.positive})", f"{card.recipe.marker} score"
    records: dict[str, dict[str, float]] = {}
    for trial in trials:
        for sample, each in zip(trial.cohort.samples, trial.scores, strict=True):
            record = {score: each.scores[card.positive]}
            record |= {name: sample.number(name) for name in (*columns, SERUM_IGE)}
            if each.marker and sample.label == card.positive:
                record |= {marker: each.marker.score, "high": each.marker.count_is_high}
            records.setdefault(sample.patient, record)
    measures = list(dict.fromkeys([score, marker, *columns, SERUM_IGE]))
    table = pd.DataFrame(list(records.values()), columns=[*measures, "high"], dtype=float)
    measures = [name for name in measures if table[name].notna().any()]

    correlations = []
    for one, other in itertools.product((score, marker), measures):
        pairs = table[[one, other]].dropna()
        if other not in (score, marker) and len(pairs) > 2 and (pairs.nunique() > 1).all():
            rho, p = spearmanr(pairs[one], pairs[other])
            correlations.append(
                Correlation(score=one, column=other, patients=len(pairs), spearman=rho, p=p)
            )

    known = table.dropna(subset=["high", SERUM_IGE])
    parts = {
        f"{card.recipe.marker}-{level}, serum IgE {serum}": known[
            (known["high"] == high) & ((known[SERUM_IGE] > elevated_ige) == elevated)
        ]
        for high, level in enumerate(("low", "high"))
        for elevated, serum in enumerate(("normal", "elevated"))
        if len(known)
    }
    differ = {}
    for name in measures:
        filled = [values for part in parts.values() if len(values := part[name].dropna())]
        if len(filled) > 1 and np.ptp(np.concatenate(filled)) and name not in (marker, SERUM_IGE):
            differ[name] = float(kruskal(*filled).pvalue)
    groups = [
        Group(
            name=name,
            patients=len(part),
            medians={
                each: part[each].median() if part[each].count() else None for each in measures
            },
        )
        for name, part in parts.items()
    ]
    return Clinical(correlations=correlations, groups=groups, groups_differ_p=differ)
