"""Scores and calls. A sample's own lanes and the bundle decide them, and nothing else does."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
from pydantic import BaseModel

from mucosa.libs.arrays import Array
from mucosa.libs.mrna.cohort import Cohort, assemble
from mucosa.libs.mrna.model import ScoreModel
from mucosa.libs.mrna.normalise import geometric_mean
from mucosa.libs.mrna.profile import FARTHEST
from mucosa.libs.mrna.qc import Checked, background, check_lanes
from mucosa.libs.mrna.scorer import Scorer, marker_level
from mucosa.libs.mrna.sources import Source
from mucosa.libs.status import Status


class MarkerScore(BaseModel, frozen=True):
    score: float
    high: bool
    # By the marker's own count, which the score is to predict.
    count_is_high: bool


class Score(BaseModel, frozen=True):
    patient: str
    visit: str
    status: Status
    call: str | None = None
    scores: dict[str, float] = {}
    near_cutoff: bool | None = None
    sites: tuple[str, ...] = ()
    marker: MarkerScore | None = None
    drivers: list[str] = []
    reasons: list[str] = []


def score_source(model: ScoreModel, source: Source, code_sets: Collection[str] = ()) -> list[Score]:
    checked = _check(model, source, code_sets)
    cohort = _without_outliers(assemble(source.samples(), checked, model.card.layout), model)
    scores = score_cohort(cohort, model.scorers, model.card.positive)
    for sample, score in zip(cohort.samples, scores, strict=True):
        checks = (checked.checks[lane] for lane in sample.lanes.values())
        score.reasons.extend(
            f"{each.lane} passes under qc={model.card.recipe.qc}, although {each.reason}"
            for each in checks
            if each.passed and each.reason
        )
    return scores


def cohort_for(model: ScoreModel, source: Source, code_sets: Collection[str] = ()) -> Cohort:
    return assemble(source.samples(), _check(model, source, code_sets), model.card.layout)


def _check(model: ScoreModel, source: Source, code_sets: Collection[str]) -> Checked:
    card = model.card
    for column in card.layout.extras:
        source.require_column(column)
    return check_lanes(source.lanes, card.layout.panel, card.reference, card.recipe.qc, code_sets)


def _without_outliers(cohort: Cohort, model: ScoreModel) -> Cohort:
    """Drops the lanes that are empty or unlike the training cohort, under any `qc=`."""
    panel, counts = cohort.layout.panel, cohort.counts.copy()
    distances, gaps = model.scorers[0].distances(counts), [list(each) for each in cohort.gaps]
    empty = geometric_mean(panel.of_housekeepers(counts)) <= background(counts, panel)
    for row, site in np.argwhere(empty | (distances > FARTHEST)).tolist():
        lane = " ".join(filter(None, ("the", cohort.layout.sites[site], "lane")))
        cause = (
            "holds no RNA above the background"
            if empty[row, site]
            else f"is unlike the training cohort, as another tissue or a failed assay would be "
            f"(a distance of {distances[row, site]:.1f}, over {FARTHEST})"
        )
        gaps[row].append(f"{lane} of {cohort.samples[row]} {cause}")
        counts[row, site] = np.nan
    return replace(cohort, counts=counts, gaps=gaps)


def score_cohort(
    cohort: Cohort, scorers: Sequence[Scorer], positive: str, *, every_marker: bool = False
) -> list[Score]:
    """Each by the first scorer whose sites it has. The marker is for positive calls, or for all."""
    results = [
        Score(patient=sample.patient, visit=sample.visit, status=Status.INADEQUATE, reasons=gaps)
        for sample, gaps in zip(cohort.samples, cohort.gaps, strict=True)
    ]
    waiting = np.ones(len(cohort), bool)
    for scorer in scorers:
        chosen = np.flatnonzero(waiting & cohort.has(scorer.layout.sites))
        waiting[chosen] = False
        rows = cohort.rows(scorer.layout.sites)[chosen]
        for index, scores, logs in zip(chosen, scorer.scores(rows), scorer.logs(rows), strict=True):
            results[index] = _score(results[index], scorer, scores, logs, positive, every_marker)
    return results


def _score(
    blank: Score, scorer: Scorer, values: Array, logs: Array, positive: str, every_marker: bool
) -> Score:
    fitted, marker = scorer.fitted, None
    scores = dict(zip(sorted(fitted.patients), values.tolist(), strict=True))
    is_positive = scores[positive] >= fitted.cutoff.value
    best_other = max((name for name in scores if name != positive), key=scores.__getitem__)
    if scorer.marker and fitted.marker and (is_positive or every_marker):
        score = round(float(scorer.marker(logs)), 2)
        level = marker_level(logs, scorer.layout, fitted.marker.gene)
        marker = MarkerScore(
            score=score,
            high=score >= fitted.marker.cutoff.value,
            count_is_high=bool(level > fitted.marker.high_above),
        )
    return Score(
        patient=blank.patient,
        visit=blank.visit,
        status=Status.INCOMPLETE if blank.reasons else Status.OK,
        # The disease is patchy, and may lie at the site that is missing.
        call=positive if is_positive else None if blank.reasons else best_other,
        scores=scores,
        near_cutoff=fitted.cutoff.is_near(scores[positive]),
        sites=fitted.sites,
        marker=marker,
        drivers=scorer.drivers(logs, positive=is_positive),
        reasons=blank.reasons,
    )
