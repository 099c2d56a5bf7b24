"""Evaluates a model by repeated cross-validation by patient, and on test sets.

In cross-validation, everything is fitted inside the folds.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from pydantic import BaseModel
from sklearn.metrics import roc_auc_score

from mucosa.libs.arrays import Array, Mask
from mucosa.libs.errors import InputError
from mucosa.libs.io.labels import TRAIN
from mucosa.libs.metrics import BinaryMetrics, Estimate, Proportion, binary_metrics
from mucosa.libs.mrna.cohort import Cohort, splits_of, stratified_group_folds
from mucosa.libs.mrna.fitting import MIN_PATIENTS, fit_scorer, patients_by_class
from mucosa.libs.mrna.model import ScoreModel
from mucosa.libs.mrna.scoring import Score, score_cohort
from mucosa.libs.mrna.settings import Recipe
from mucosa.libs.parallel import MapFn

CROSS_VALIDATION = "cross-validation"


class ClassMetrics(BaseModel, frozen=True):
    """Holds how well an experiment's scores and calls match the labels."""

    # These measure the positive class against the rest.
    positive: BinaryMetrics
    all_classes_right: Proportion
    auc_by_class: dict[str, Estimate | None]
    # In cross-validation, these two are the mean and the range of the repeats. All other fields
    # come from the median repeat.
    macro_auc: float | None
    macro_auc_range: tuple[float, float] | None = None
    # These measure the marker score against the marker's own count, within the positive class.
    marker: BinaryMetrics | None

    def __str__(self) -> str:
        rates = f"sensitivity {self.positive.tpr}, specificity {self.positive.tnr}"
        return rates if self.macro_auc is None else f"{rates}, macro AUC {self.macro_auc:.3f}"


@dataclass(frozen=True)
class Experiment:
    """Holds samples, their scores from a fit that had not seen their patients, and the metrics."""

    cohort: Cohort
    scores: list[Score]
    metrics: ClassMetrics

    def class_scores(self, name: str) -> Array:
        """Returns every sample's score for one class."""
        return np.array([score.scores[name] for score in self.scores])


def run_experiments(
    model: ScoreModel, cohort: Cohort, recipe: Recipe, spread: MapFn, *, shuffled: bool = False
) -> dict[str, Experiment]:
    """Cross-validates on the model's own patients, and tests it on the others, by their `split`."""
    card = model.card
    cohort = cohort[cohort.labels != ""].complete
    if unknown := set(cohort.labels) - set(card.classes):
        raise InputError(f"the label '{min(unknown)}' is none of the trained {list(card.classes)}")
    seen = np.array([card.trained_on.includes(name) for name in cohort.patients.tolist()], bool)
    training = cohort[seen]
    experiments = {}
    counts = patients_by_class(training.labels, training.patients)
    if recipe.repeats and min(counts[name] for name in card.classes) >= MIN_PATIENTS:
        other = "logistic" if recipe.classifier == "forest" else "forest"
        recipes = {
            CROSS_VALIDATION: recipe,
            f"{CROSS_VALIDATION}, {other} instead": recipe.model_copy(
                update={"classifier": other, "marker": None}
            ),
        }
        for name, variant in recipes.items():
            experiments[name] = _cross_validate(training, variant, spread, shuffled=False)
        if shuffled:
            experiments[f"{CROSS_VALIDATION}, labels shuffled"] = _cross_validate(
                training, recipe, spread, shuffled=True
            )
    splits = np.array(
        ["unseen patients" if name == TRAIN else name for name in splits_of(cohort.samples)]
    )
    for name in dict.fromkeys(splits[~seen].tolist()):
        tested = cohort[~seen & (splits == name)]
        scores = score_cohort(tested, model.scorers[:1], card.positive, every_marker=True)
        experiments[name] = Experiment(
            tested, scores, _class_metrics(tested, scores, card.positive)
        )
    return experiments


def _cross_validate(cohort: Cohort, recipe: Recipe, spread: MapFn, *, shuffled: bool) -> Experiment:
    rng = np.random.default_rng(recipe.seed)
    cohorts = [_shuffle_labels(cohort, rng) if shuffled else cohort for _ in range(recipe.repeats)]
    tasks = [
        (repeat, stratified_group_folds(repeat.labels, repeat.patients, recipe.folds, rng))
        for repeat in cohorts
    ]
    scores = spread(functools.partial(_out_of_fold_scores, recipe), tasks)
    aucs = np.array([_macro_auc(*pair) for pair in zip(cohorts, scores, strict=True)], float)
    median = np.argsort(aucs)[(len(aucs) - 1) // 2]
    metrics = _class_metrics(cohorts[median], scores[median], str(recipe.positive))
    overall = {
        "macro_auc": float(aucs.mean().round(4)),
        "macro_auc_range": (float(aucs.min()), float(aucs.max())),
    }
    return Experiment(cohorts[median], scores[median], metrics.model_copy(update=overall))


def _out_of_fold_scores(recipe: Recipe, task: tuple[Cohort, list[Mask]]) -> list[Score]:
    cohort, folds = task
    scores: dict[int, Score] = {}
    for test in folds:
        scorer = fit_scorer(cohort[~test], cohort.layout.sites, recipe)
        found = score_cohort(cohort[test], [scorer], str(recipe.positive), every_marker=True)
        scores.update(zip(np.flatnonzero(test).tolist(), found, strict=True))
    return [scores[index] for index in range(len(cohort))]


def _shuffle_labels(cohort: Cohort, rng: np.random.Generator) -> Cohort:
    """Returns the cohort with its labels permuted among the patients."""
    labels = dict(zip(cohort.patients.tolist(), cohort.labels.tolist(), strict=True))
    labels = dict(zip(labels, rng.permutation(list(labels.values())).tolist(), strict=True))
    samples = [
        replace(sample, rows=[{"label": labels[sample.patient]}]) for sample in cohort.samples
    ]
    return replace(cohort, samples=samples)


def _macro_auc(cohort: Cohort, scores: Sequence[Score]) -> float | None:
    labels = cohort.labels
    if len(set(labels)) < 2:
        return None
    aucs = [
        roc_auc_score(labels == name, [score.scores[name] for score in scores])
        for name in sorted(set(labels))
    ]
    return round(float(np.mean(aucs)), 4)


def _class_metrics(cohort: Cohort, scores: Sequence[Score], positive: str) -> ClassMetrics:
    labels = cohort.labels
    patients = cohort.patients
    calls = np.array([score.call for score in scores])
    by_class = {
        name: binary_metrics(
            labels == name,
            calls == name,
            np.array([score.scores[name] for score in scores]),
            patients,
        )
        for name in scores[0].scores
    }
    markers = {
        index: score.marker
        for index, score in enumerate(scores)
        if score.marker and labels[index] == positive
    }
    marker_metrics = None
    if markers:
        marker_metrics = binary_metrics(
            np.array([marker.count_is_high for marker in markers.values()]),
            np.array([marker.high for marker in markers.values()]),
            np.array([marker.score for marker in markers.values()]),
            patients[list(markers)],
        )
    return ClassMetrics(
        positive=by_class[positive],
        all_classes_right=Proportion.of(int((calls == labels).sum()), len(labels)),
        auc_by_class={name: metrics.auc for name, metrics in by_class.items()},
        macro_auc=_macro_auc(cohort, scores),
        marker=marker_metrics,
    )
