"""Fits a scorer, and chooses its cut-offs from out-of-fold scores."""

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

# With this many of each class, the folds within a fold still have two of each to compare.
MIN_PATIENTS = 4
INNER_FOLDS = 5


def patients_by_class(labels: Array, patients: Array) -> Counter[str]:
    """Counts the patients of each class.

    A patient whose label changes between visits counts under the last label.
    """
    return Counter(dict(zip(patients.tolist(), labels.tolist(), strict=True)).values())


def require_enough_patients(cohort: Cohort, classes: set[str]) -> None:
    """Raises `InputError` if any of these classes has too few patients in the cohort."""
    counts = patients_by_class(cohort.labels, cohort.patients)
    for name in sorted(classes):
        if counts[name] < MIN_PATIENTS:
            raise InputError(
                f"the class '{name}' has {counts[name]} training patients whose lanes are all "
                f"there and pass QC; {MIN_PATIENTS} are needed"
            )


def fit_scorer(cohort: Cohort, sites: tuple[str, ...], recipe: Recipe) -> Scorer:
    """Fits the classifier, its cut-off and the marker score for one set of sites.

    Every sample must have these sites. The recipe's positive class and marker must be resolved.
    """
    layout = cohort.layout.model_copy(update={"sites": sites})
    rows = cohort.rows(sites)
    labels = cohort.labels
    patients = cohort.patients
    rng = np.random.default_rng(recipe.seed)
    is_positive = labels == recipe.positive
    positive_index = sorted(set(labels)).index(recipe.positive)

    out_of_fold = np.empty(len(rows))
    # Together, the folds grow as many trees as one whole forest has.
    fold_recipe = recipe.model_copy(update={"trees": recipe.trees // INNER_FOLDS})
    for test in stratified_group_folds(labels, patients, INNER_FOLDS, rng):
        pipeline = _fit_pipeline(layout, fold_recipe, rows[~test], labels[~test])
        logs, extras = layout.split(pipeline[0].transform(rows[test]))
        probabilities = _export_classifier(pipeline).probabilities(logs, extras)
        out_of_fold[test] = 100 * probabilities[:, positive_index]
    cutoff = best_cutoff(out_of_fold, is_positive, patients, rng)
    if recipe.cutoff == "roc":
        # Where the ROC is flat, one odd control can put its best point at 90. A patient who is
        # more likely ill than not is never called well.
        cutoff = cutoff.moved_to(min(cutoff.value, 50))
    else:
        cutoff = cutoff.moved_to(PAPER_CUTOFF if recipe.cutoff == "paper" else recipe.cutoff)

    pipeline = _fit_pipeline(layout, recipe, rows, labels)
    normaliser = pipeline[0]
    logs, _ = layout.split(normaliser.transform(rows))
    classifier = _export_classifier(pipeline)
    marker_model, marker = _fit_marker(logs, is_positive, patients, layout, recipe.marker, rng)
    card = ScorerCard(
        sites=sites,
        patients=patients_by_class(labels, patients),
        reference=normaliser.reference_,
        cutoff=cutoff,
        marker=marker_model,
    )
    midpoint = (logs[is_positive].mean(0) + logs[~is_positive].mean(0)) / 2
    if isinstance(classifier, Linear):
        contrast = classifier.weights[[positive_index]] - classifier.weights.mean(0)
        (weights,), _ = layout.split(contrast)
    else:
        # A pair's weights point towards its first class.
        signs = [
            1 if one == recipe.positive else -1 if other == recipe.positive else 0
            for one, other in pipeline[1].pairs_
        ]
        weights = np.tensordot(signs, classifier.factor_weights, 1)
    evidence = LinearScore(weights, midpoint)
    return Scorer(layout, card, classifier, evidence, marker, Profile.of(logs))


def _fit_pipeline(layout: FeatureLayout, recipe: Recipe, rows: Array, labels: Array) -> Pipeline:
    # Checking each small tree's parameters takes longer than growing it.
    with config_context(skip_parameter_validation=True):
        return score_pipeline(layout, recipe).fit(rows, labels)


def _export_classifier(pipeline: Pipeline) -> Forest | Linear:
    """Returns the steps of a fitted pipeline that follow the normaliser, as plain arrays."""
    _, transformer, estimator = (step for _, step in pipeline.steps)
    if hasattr(estimator, "coef_"):
        # The standard scaler is folded into the weights and intercepts.
        weights = estimator.coef_ / transformer.scale_
        intercepts = estimator.intercept_
        if len(weights) == 1:
            # For two classes, scikit-learn stores only the row of the second.
            weights = np.vstack([0 * weights, weights])
            intercepts = np.append(0, intercepts)
        return Linear(weights, intercepts - weights @ transformer.mean_)
    trees = [member.tree_ for member in estimator.estimators_]
    sizes = [tree.node_count for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]])
    children = np.vstack(
        [np.column_stack([tree.children_left, tree.children_right]) for tree in trees]
    )
    own_index = np.arange(len(children))[:, None]
    return Forest(
        factor_weights=transformer.weights_,
        roots=roots,
        children=np.where(children < 0, own_index, children + roots.repeat(sizes)[:, None]),
        features=np.concatenate([tree.feature for tree in trees]).clip(0),
        thresholds=np.concatenate([tree.threshold for tree in trees]),
        shares=np.vstack([tree.value[:, 0] for tree in trees]),
    )


def _fit_marker(
    logs: Array,
    is_positive: Mask,
    patients: Array,
    layout: FeatureLayout,
    gene: str | None,
    rng: np.random.Generator,
) -> tuple[MarkerModel | None, LinearScore | None]:
    """Fits a second set of weights that tells marker-high from marker-low positive patients.

    It returns two Nones if there is no marker, or if either group has too few patients.
    """
    if gene is None:
        return None, None
    levels = marker_level(logs, layout, gene)
    others = levels[~is_positive]
    limit = others.mean() + 2 * others.std(ddof=1) / np.sqrt(len(others))
    logs = logs[is_positive]
    patients = patients[is_positive]
    high = levels[is_positive] > limit
    groups = patients_by_class(high.astype(str), patients)
    if min(groups["True"], groups["False"]) < MIN_PATIENTS:
        return None, None
    out_of_fold = np.empty(len(logs))
    for test in stratified_group_folds(high, patients, INNER_FOLDS, rng):
        out_of_fold[test] = _fit_marker_score(logs[~test], high[~test])(logs[test])
    cutoff = best_cutoff(out_of_fold, high, patients, rng)
    marker_model = MarkerModel(
        gene=gene, high_above=limit, high=groups["True"], low=groups["False"], cutoff=cutoff
    )
    return marker_model, _fit_marker_score(logs, high)


def _fit_marker_score(logs: Array, high: Mask) -> LinearScore:
    """Fits a score on which the mean low patient has 0 and the mean high one 100.

    This puts the scores of every fold on the same scale.
    """
    significance, log_fold = compare_classes(logs[high], logs[~high])
    weights = significance * log_fold
    return LinearScore(100 * weights / (weights * log_fold).sum(), logs[~high].mean(0))
