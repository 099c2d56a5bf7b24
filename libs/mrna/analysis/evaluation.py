"""Repeated cross-validation by patient, and test sets. Everything is fitted inside the folds."""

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
from mucosa.libs.mrna.cohort import Cohort, sets_of, stratified_group_folds
from mucosa.libs.mrna.fitting import FEWEST_PATIENTS, fit_scorer, patients_by_class
from mucosa.libs.mrna.model import ScoreModel
from mucosa.libs.mrna.scoring import Score, score_cohort
from mucosa.libs.mrna.settings import Recipe
from mucosa.libs.parallel import MapFn

CROSS_VALIDATION = "cross-validation"


class ClassMetrics(BaseModel, frozen=True):
    # The positive class against the rest.
    positive: BinaryMetrics
    all_classes_right: Proportion
    auc_by_class: dict[str, Estimate | None]
    # In cross-validation, the mean of the repeats, and their range. The rest is the median one's.
    macro_auc: float | None
    macro_auc_range: tuple[float, float] | None = None
    # Among the positive class: the marker score against the marker's own count.
    marker: BinaryMetrics | None

    def __str__(self) -> str:
        rates = f"sensitivity {self.positive.tpr}, specificity {self.positive.tnr}"
        return rates if self.macro_auc is None else f"{rates}, macro AUC {self.macro_auc:.3f}"


@dataclass(frozen=True)
class Experiment:
    """Samples, with scores from a fit that had not seen their patients."""

    cohort: Cohort
    scores: list[Score]
    figures: ClassMetrics

    def of_class(self, name: str) -> Array:
        return np.array([each.scores[name] for each in self.scores])


def run_experiments(
    model: ScoreModel, cohort: Cohort, recipe: Recipe, spread: MapFn, *, shuffled: bool = False
) -> dict[str, Experiment]:
    """Cross-validates on the model's own patients, and tests it on the others, by their `split`."""
    card = model.card
    cohort = cohort[cohort.labels != ""].whole
    if unknown := set(cohort.labels) - set(card.classes):
        raise InputError(f"the label '{min(unknown)}' is none of the trained {list(card.classes)}")
    seen = np.array([card.trained_on.includes(name) for name in cohort.patients.tolist()], bool)
    own, trials = cohort[seen], {}
    counts = patients_by_class(own.labels, own.patients)
    if recipe.repeats and min(counts[name] for name in card.classes) >= FEWEST_PATIENTS:
        other = "logistic" if recipe.classifier == "forest" else "forest"
        recipes = {
            CROSS_VALIDATION: recipe,
            f"{CROSS_VALIDATION}, {other} instead": recipe.model_copy(
                update={"classifier": other, "marker": None}
            ),
        }
        for name, each in recipes.items():
            trials[name] = _cross_validate(own, each, spread, shuffled=False)
        if shuffled:
            trials[f"{CROSS_VALIDATION}, labels shuffled"] = _cross_validate(
                own, recipe, spread, shuffled=True
            )
    sets = np.array(
        ["unseen patients" if name == TRAIN else name for name in sets_of(cohort.samples)]
    )
    for name in dict.fromkeys(sets[~seen].tolist()):
        tested = cohort[~seen & (sets == name)]
        scores = score_cohort(tested, model.scorers[:1], card.positive, every_marker=True)
        trials[name] = Experiment(tested, scores, _figures(tested, scores, card.positive))
    return trials


def _cross_validate(cohort: Cohort, recipe: Recipe, spread: MapFn, *, shuffled: bool) -> Experiment:
    rng = np.random.default_rng(recipe.seed)
    versions = [_shuffled(cohort, rng) if shuffled else cohort for _ in range(recipe.repeats)]
    tasks = [
        (each, stratified_group_folds(each.labels, each.patients, recipe.folds, rng))
        for each in versions
    ]
    repeats = spread(functools.partial(_out_of_fold, recipe), tasks)
    aucs = np.array([_macro_auc(*each) for each in zip(versions, repeats, strict=True)], float)
    median = np.argsort(aucs)[(len(aucs) - 1) // 2]
    figures = _figures(versions[median], repeats[median], str(recipe.positive))
    overall = {
        "macro_auc": float(aucs.mean().round(4)),
        "macro_auc_range": (float(aucs.min()), float(aucs.max())),
    }
    return Experiment(versions[median], repeats[median], figures.model_copy(update=overall))


def _out_of_fold(recipe: Recipe, task: tuple[Cohort, list[Mask]]) -> list[Score]:
    cohort, folds = task
    scores: dict[int, Score] = {}
    for test in folds:
        scorer = fit_scorer(cohort[~test], cohort.layout.sites, recipe)
        found = score_cohort(cohort[test], [scorer], str(recipe.positive), every_marker=True)
        scores.update(zip(np.flatnonzero(test).tolist(), found, strict=True))
    return [scores[index] for index in range(len(cohort))]


def _shuffled(cohort: Cohort, rng: np.random.Generator) -> Cohort:
    """Patients swap labels."""
    labels = dict(zip(cohort.patients.tolist(), cohort.labels.tolist(), strict=True))
    labels = dict(zip(labels, rng.permutation(list(labels.values())).tolist(), strict=True))
    samples = [replace(each, rows=[{"label": labels[each.patient]}]) for each in cohort.samples]
    return replace(cohort, samples=samples)


def _macro_auc(cohort: Cohort, scores: Sequence[Score]) -> float | None:
    labels = cohort.labels
    if len(set(labels)) < 2:
        return None
    aucs = [
        roc_auc_score(labels == name, [each.scores[name] for each in scores])
        for name in sorted(set(labels))
    ]
    return round(float(np.mean(aucs)), 4)


def _figures(cohort: Cohort, scores: Sequence[Score], positive: str) -> ClassMetrics:
    labels, patients = cohort.labels, cohort.patients
    calls = np.array([each.call for each in scores])
    by_class = {
        name: binary_metrics(
            labels == name,
            calls == name,
            np.array([each.scores[name] for each in scores]),
            patients,
        )
        for name in scores[0].scores
    }
    marked = [
        (each.marker.count_is_high, each.marker.high, each.marker.score, each.patient)
        for each, label in zip(scores, labels, strict=True)
        if each.marker and label == positive
    ]
    return ClassMetrics(
        positive=by_class[positive],
        all_classes_right=Proportion.of(int((calls == labels).sum()), len(labels)),
        auc_by_class={name: each.auc for name, each in by_class.items()},
        macro_auc=_macro_auc(cohort, scores),
        marker=binary_metrics(*map(np.array, zip(*marked, strict=True))) if marked else None,
    )
