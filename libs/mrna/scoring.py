"""Scores and calls samples. A result depends only on the sample's own lanes and the model."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
from pydantic import BaseModel

from mucosa.libs.arrays import Array
from mucosa.libs.mrna.cohort import Cohort, assemble_cohort
from mucosa.libs.mrna.normalise import geometric_mean
from mucosa.libs.mrna.profile import MAX_DISTANCE
from mucosa.libs.mrna.qc import CheckedLanes, background, check_lanes
from mucosa.libs.mrna.scorer import FittedModel, Scorer, marker_level
from mucosa.libs.mrna.sources import Source
from mucosa.libs.status import Status


class MarkerScore(BaseModel, frozen=True):
    """Holds a sample's marker score, and whether that score reaches its cut-off."""

    score: float
    high: bool
    # This goes by the marker's own count, which the score is meant to predict.
    count_is_high: bool


class Score(BaseModel, frozen=True):
    """Holds one sample's status, its call, and its score from 0 to 100 for each class."""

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


@dataclass(frozen=True)
class ScreenedSource:
    """Holds the samples of a source, with only the lanes that are fit to be scored."""

    cohort: Cohort
    # For each sample, these name the failed checks that the model's `qc=` lets pass.
    notes: list[list[str]]


def score_source(
    model: FittedModel, source: Source, code_sets: Collection[str] = ()
) -> list[Score]:
    """Returns a score for each sample of a source, from its lanes that are fit to be scored.

    A lane is left out if it fails QC, holds no RNA, or is unlike the training cohort.
    """
    return score_screened(model, [screen_source(model, source, code_sets)])[0]


def screen_source(
    model: FittedModel, source: Source, code_sets: Collection[str] = ()
) -> ScreenedSource:
    """Runs every check on a source's lanes, and leaves out those that are not fit to be scored."""
    checked = _check_source(model, source, code_sets)
    cohort = assemble_cohort(source.samples(), checked, model.card.layout)
    notes = [
        [
            f"{check.lane} passes under qc={model.card.recipe.qc}, although {check.reason}"
            for check in (checked.checks[lane] for lane in sample.lanes.values())
            if check.passed and check.reason
        ]
        for sample in cohort.samples
    ]
    return ScreenedSource(_without_outliers(cohort, model), notes)


def score_screened(model: FittedModel, sources: Sequence[ScreenedSource]) -> list[list[Score]]:
    """Scores several sources as one batch, and returns the scores of each."""
    cohort = Cohort.concatenate([source.cohort for source in sources])
    scores = iter(score_cohort(cohort, model.scorers, model.card.positive))
    return [[_with_notes(next(scores), notes) for notes in source.notes] for source in sources]


def _with_notes(score: Score, notes: list[str]) -> Score:
    return score.model_copy(update={"reasons": score.reasons + notes})


def build_cohort(model: FittedModel, source: Source, code_sets: Collection[str] = ()) -> Cohort:
    """Runs the model's QC on a source, and returns its samples in the model's layout."""
    return assemble_cohort(
        source.samples(), _check_source(model, source, code_sets), model.card.layout
    )


def _check_source(model: FittedModel, source: Source, code_sets: Collection[str]) -> CheckedLanes:
    card = model.card
    for column in card.layout.extras:
        source.require_column(column)
    return check_lanes(source.lanes, card.layout.panel, card.reference, card.recipe.qc, code_sets)


def _without_outliers(cohort: Cohort, model: FittedModel) -> Cohort:
    """Drops the lanes that are empty or unlike the training cohort, under any `qc=`."""
    panel = cohort.layout.panel
    counts = cohort.counts.copy()
    gaps = [list(sample_gaps) for sample_gaps in cohort.gaps]
    distances = model.scorers[0].distances(counts)
    empty = geometric_mean(panel.of_housekeepers(counts)) <= background(counts, panel)
    for row, site in np.argwhere(empty | (distances > MAX_DISTANCE)).tolist():
        lane = " ".join(filter(None, ("the", cohort.layout.sites[site], "lane")))
        cause = (
            "holds no RNA above the background"
            if empty[row, site]
            else f"is unlike the training cohort, as another tissue or a failed assay would be "
            f"(a distance of {distances[row, site]:.1f}, over {MAX_DISTANCE})"
        )
        gaps[row].append(f"{lane} of {cohort.samples[row]} {cause}")
        counts[row, site] = np.nan
    return replace(cohort, counts=counts, gaps=gaps)


def score_cohort(
    cohort: Cohort, scorers: Sequence[Scorer], positive: str, *, every_marker: bool = False
) -> list[Score]:
    """Scores each sample with the first scorer whose sites it has.

    Only positive calls get a marker score, unless `every_marker` is set.
    """
    results = [
        Score(patient=sample.patient, visit=sample.visit, status=Status.INADEQUATE, reasons=gaps)
        for sample, gaps in zip(cohort.samples, cohort.gaps, strict=True)
    ]
    pending = np.ones(len(cohort), bool)
    for scorer in scorers:
        chosen = np.flatnonzero(pending & cohort.can_score(scorer.layout.sites))
        pending[chosen] = False
        rows = cohort.rows(scorer.layout.sites)[chosen]
        scored = zip(chosen, scorer.scores(rows), scorer.log_counts(rows), strict=True)
        for index, scores, logs in scored:
            results[index] = _score_sample(
                results[index], scorer, scores, logs, positive, every_marker
            )
    return results


def _score_sample(
    unscored: Score, scorer: Scorer, values: Array, logs: Array, positive: str, every_marker: bool
) -> Score:
    card = scorer.card
    scores = dict(zip(sorted(card.patients), values.tolist(), strict=True))
    is_positive = scores[positive] >= card.cutoff.value
    best_other = max((name for name in scores if name != positive), key=scores.__getitem__)
    marker = None
    if scorer.marker and card.marker and (is_positive or every_marker):
        score = round(float(scorer.marker(logs)), 2)
        level = marker_level(logs, scorer.layout, card.marker.gene)
        marker = MarkerScore(
            score=score,
            high=score >= card.marker.cutoff.value,
            count_is_high=bool(level > card.marker.high_above),
        )
    # A sample that lacks a site is never called negative: the disease is patchy, and may lie there.
    negative_call = None if unscored.reasons else best_other
    return Score(
        patient=unscored.patient,
        visit=unscored.visit,
        status=Status.INCOMPLETE if unscored.reasons else Status.OK,
        call=positive if is_positive else negative_call,
        scores=scores,
        near_cutoff=card.cutoff.is_near(scores[positive]),
        sites=card.sites,
        marker=marker,
        drivers=scorer.drivers(logs, positive=is_positive),
        reasons=unscored.reasons,
    )
