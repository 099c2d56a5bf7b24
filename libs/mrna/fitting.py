"""Fits a scorer. Its cut-offs come from scores of patients that the fit had not seen."""

from collections import Counter

import numpy as np
from sklearn import config_context
from sklearn.pipeline import Pipeline

from mucosa.libs.arrays import Array, Mask
from mucosa.libs.errors import InputError
from mucosa.libs.mrna.classifiers import Forest, Linear
from mucosa.libs.mrna.cohort import Cohort, FeatureLayout, stratified_group_folds
from mucosa.libs.mrna.cutoff import best_cutoff
from mucosa.libs.mrna.estimators import compare_classes, score_pipeline
from mucosa.libs.mrna.profile import Profile
from mucosa.libs.mrna.scorer import LinearScore, MarkerModel, Scorer, ScorerCard, marker_level
from mucosa.libs.mrna.settings import PAPER_CUTOFF, Recipe

# So that the folds within a fold still have two of each class to compare.
FEWEST_PATIENTS = 4
INNER_FOLDS = 5


def patients_by_class(labels: Array, patients: Array) -> Counter[str]:
    """A patient whose label changes between visits counts under the last."""
    return Counter(dict(zip(patients.tolist(), labels.tolist(), strict=True)).values())


def require_enough(cohort: Cohort, classes: set[str]) -> None:
    counts = patients_by_class(cohort.labels, cohort.patients)
    for name in sorted(classes):
        if counts[name] < FEWEST_PATIENTS:
            raise InputError(
                f"the class '{name}' has {counts[name]} training patients whose lanes are all "
                f"there and pass QC; {FEWEST_PATIENTS} are needed"
            )


def fit_scorer(cohort: Cohort, sites: tuple[str, ...], recipe: Recipe) -> Scorer:
    """Every sample must have these sites. `recipe` has its positive class and marker settled."""
    layout = cohort.layout.model_copy(update={"sites": sites})
    rows, labels, patients = cohort.rows(sites), cohort.labels, cohort.patients
    rng, positive = np.random.default_rng(recipe.seed), labels == recipe.positive
    column = sorted(set(labels)).index(recipe.positive)

    unseen = np.empty(len(rows))
    # Between them, the folds grow one forest's worth of trees.
    smaller = recipe.model_copy(update={"trees": recipe.trees // INNER_FOLDS})
    for test in stratified_group_folds(labels, patients, INNER_FOLDS, rng):
        pipeline = _fitted(layout, smaller, rows[~test], labels[~test])
        logs = layout.split(pipeline[0].transform(rows[test]))
        unseen[test] = 100 * _decider(pipeline).probabilities(*logs)[:, column]
    cutoff = best_cutoff(unseen, positive, patients, rng)
    if recipe.cutoff == "roc":
        # Where the ROC is flat, one odd control can put its best point at 90. A patient who is
        # more likely ill than not is never called well.
        cutoff = cutoff.moved_to(min(cutoff.value, 50))
    else:
        cutoff = cutoff.moved_to(PAPER_CUTOFF if recipe.cutoff == "paper" else recipe.cutoff)

    pipeline = _fitted(layout, recipe, rows, labels)
    logs_by_site, _ = layout.split(pipeline[0].transform(rows))
    decider = _decider(pipeline)
    loop, marker = _marker_loop(logs_by_site, positive, patients, layout, recipe.marker, rng)
    fitted = ScorerCard(
        sites=sites,
        patients=patients_by_class(labels, patients),
        reference=pipeline[0].reference_,
        cutoff=cutoff,
        marker=loop,
    )
    middle = (logs_by_site[positive].mean(0) + logs_by_site[~positive].mean(0)) / 2
    if isinstance(decider, Linear):
        weights = layout.split(decider.weights[[column]] - decider.weights.mean(0))[0][0]
    else:
        signs = [
            (one == recipe.positive) - (other == recipe.positive)
            for one, other in pipeline[1].pairs_
        ]
        weights = np.tensordot(signs, decider.factor_weights, 1)
    return Scorer(
        layout, fitted, decider, LinearScore(weights, middle), marker, Profile.of(logs_by_site)
    )


def _fitted(layout: FeatureLayout, recipe: Recipe, rows: Array, labels: Array) -> Pipeline:
    # Checking each small tree's parameters takes longer than growing it.
    with config_context(skip_parameter_validation=True):
        return score_pipeline(layout, recipe).fit(rows, labels)


def _decider(pipeline: Pipeline) -> Forest | Linear:
    _, middle, last = (step for _, step in pipeline.steps)
    if hasattr(last, "coef_"):
        weights, intercepts = last.coef_ / middle.scale_, last.intercept_
        if len(weights) == 1:  # two classes share one row
            weights, intercepts = np.vstack([0 * weights, weights]), np.append(0, intercepts)
        return Linear(weights, intercepts - weights @ middle.mean_)
    trees = [each.tree_ for each in last.estimators_]
    sizes = [tree.node_count for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]])
    children = np.vstack(
        [np.column_stack([tree.children_left, tree.children_right]) for tree in trees]
    )
    itself = np.arange(len(children))[:, None]
    return Forest(
        factor_weights=middle.weights_,
        roots=roots,
        children=np.where(children < 0, itself, children + roots.repeat(sizes)[:, None]),
        features=np.concatenate([tree.feature for tree in trees]).clip(0),
        thresholds=np.concatenate([tree.threshold for tree in trees]),
        shares=np.vstack([tree.value[:, 0] for tree in trees]),
    )


def _marker_loop(
    logs: Array,
    positive: Mask,
    patients: Array,
    layout: FeatureLayout,
    gene: str | None,
    rng: np.random.Generator,
) -> tuple[MarkerModel | None, LinearScore | None]:
    """Among the positive patients, a second round of weights tells marker-high from marker-low."""
    if gene is None:
        return None, None
    levels = marker_level(logs, layout, gene)
    others = levels[~positive]
    limit = others.mean() + 2 * others.std(ddof=1) / np.sqrt(len(others))
    logs, patients, high = logs[positive], patients[positive], levels[positive] > limit
    groups = patients_by_class(high.astype(str), patients)
    if min(groups["True"], groups["False"]) < FEWEST_PATIENTS:
        return None, None
    unseen = np.empty(len(logs))
    for test in stratified_group_folds(high, patients, INNER_FOLDS, rng):
        unseen[test] = _marker_axis(logs[~test], high[~test])(logs[test])
    cutoff = best_cutoff(unseen, high, patients, rng)
    loop = MarkerModel(
        gene=gene, high_above=limit, high=groups["True"], low=groups["False"], cutoff=cutoff
    )
    return loop, _marker_axis(logs, high)


def _marker_axis(logs: Array, high: Mask) -> LinearScore:
    """Scaled so that the mean low patient scores 0 and the mean high one 100, in every fold."""
    significance, log_fold = compare_classes(logs[high], logs[~high])
    weights = significance * log_fold
    return LinearScore(100 * weights / (weights * log_fold).sum(), logs[~high].mean(0))
