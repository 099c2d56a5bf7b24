"""Compares the scores with the manifest's clinical columns."""

import itertools
from collections.abc import Sequence

import numpy as np
import pandas as pd
from pydantic import BaseModel
from scipy.stats import kruskal, spearmanr

from mucosa.libs.mrna.analysis.evaluation import Experiment
from mucosa.libs.mrna.scorer import ScoreCard

SERUM_IGE = "serum_ige"


class Correlation(BaseModel, frozen=True):
    """Holds the Spearman correlation of one score with one clinical column."""

    score: str
    column: str
    patients: int
    spearman: float
    p: float


class PatientGroup(BaseModel, frozen=True):
    """Holds the medians of the positive patients with one level of the marker and of serum IgE."""

    name: str
    patients: int
    medians: dict[str, float | None]


class ClinicalAnalysis(BaseModel, frozen=True):
    """Holds the correlations, the groups of patients, and the tests between those groups."""

    correlations: list[Correlation]
    groups: list[PatientGroup]
    # Each measure's p comes from a Kruskal-Wallis test across the groups.
    groups_differ_p: dict[str, float]


def analyse_clinical(
    experiments: Sequence[Experiment], card: ScoreCard, columns: Sequence[str], elevated_ige: float
) -> ClinicalAnalysis:
    """Correlates the scores with clinical columns, and compares groups by marker and serum IgE.

    Each patient counts once, by their first sample in `experiments`.
    """
    score_column = f"p({card.positive})"
    marker_column = f"{card.recipe.marker} score"
    score_columns = (score_column, marker_column)
    records: dict[str, dict[str, float]] = {}
    for experiment in experiments:
        for sample, score in zip(experiment.cohort.samples, experiment.scores, strict=True):
            record = {score_column: score.scores[card.positive]}
            record |= {name: sample.number(name) for name in (*columns, SERUM_IGE)}
            if score.marker and sample.label == card.positive:
                record |= {marker_column: score.marker.score, "high": score.marker.count_is_high}
            records.setdefault(sample.patient, record)
    measures = list(dict.fromkeys([*score_columns, *columns, SERUM_IGE]))
    table = pd.DataFrame(list(records.values()), columns=[*measures, "high"], dtype=float)
    measures = [name for name in measures if table[name].notna().any()]

    correlations = []
    for one, other in itertools.product(score_columns, measures):
        pairs = table[[one, other]].dropna()
        if other not in score_columns and len(pairs) > 2 and (pairs.nunique() > 1).all():
            rho, p = spearmanr(pairs[one], pairs[other])
            correlations.append(
                Correlation(score=one, column=other, patients=len(pairs), spearman=rho, p=p)
            )

    known = table.dropna(subset=["high", SERUM_IGE])
    group_tables = {
        f"{card.recipe.marker}-{level}, serum IgE {serum}": known[
            (known["high"] == high) & ((known[SERUM_IGE] > elevated_ige) == elevated)
        ]
        for high, level in ((False, "low"), (True, "high"))
        for elevated, serum in ((False, "normal"), (True, "elevated"))
        if len(known)
    }
    p_values = {}
    for name in measures:
        filled = [group[name].dropna() for group in group_tables.values() if group[name].count()]
        defines_groups = name in (marker_column, SERUM_IGE)
        if len(filled) > 1 and np.ptp(np.concatenate(filled)) and not defines_groups:
            p_values[name] = float(kruskal(*filled).pvalue)
    groups = [
        PatientGroup(
            name=title,
            patients=len(group),
            medians={
                name: group[name].median() if group[name].count() else None for name in measures
            },
        )
        for title, group in group_tables.items()
    ]
    return ClinicalAnalysis(correlations=correlations, groups=groups, groups_differ_p=p_values)
