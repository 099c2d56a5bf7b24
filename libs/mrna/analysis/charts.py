"""Draws the paper's charts as PNG images."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.decomposition import PCA
from sklearn.metrics import auc, roc_curve

from mucosa.libs.arrays import Array, Mask
from mucosa.libs.mrna.analysis.evaluation import Experiment
from mucosa.libs.mrna.cohort import Cohort, join_features
from mucosa.libs.mrna.estimators import WeightedFactors
from mucosa.libs.mrna.model import ScoreModel
from mucosa.libs.reports.charts import escape_label, panels, png

MAX_COLUMNS = 3
MAX_ROWS = 4
NAMED_IN_VOLCANO = 4
WEIGHTS_SHOWN = 20
SINGLE_GENES = 5
HEAT_MAP_ROWS = 30


def roc_by_class(experiments: Mapping[str, Experiment]) -> bytes:
    """Draws a panel for each experiment, with the ROC curve of each class against the rest."""
    axes, charts = _grid(len(experiments))
    for chart, (title, experiment) in zip(charts, experiments.items(), strict=True):
        for name in experiment.scores[0].scores:
            _plot_roc(
                chart, experiment.cohort.labels == name, experiment.class_scores(name), f"p({name})"
            )
        chart.set_title(escape_label(title), fontsize=10)
    return png(axes)


def single_gene_roc(model: ScoreModel, title: str, experiment: Experiment) -> bytes:
    """Draws the ROC curve of the model's score beside those of its strongest transcripts.

    The model's weights choose the transcripts, and the direction in which each one counts.
    """
    scorer = model.scorers[0]
    positive = model.card.positive
    axes = panels(1, 1, 4.4)
    truth = experiment.cohort.labels == positive
    logs = scorer.log_counts(experiment.cohort.rows(scorer.layout.sites))
    weights = scorer.evidence.weights
    _plot_roc(axes[0, 0], truth, experiment.class_scores(positive), f"p({positive})")
    for site, target in _largest(weights, SINGLE_GENES):
        name = _target_name(model, site, target)
        _plot_roc(axes[0, 0], truth, logs[:, site, target] * np.sign(weights[site, target]), name)
    axes[0, 0].set_title(escape_label(title))
    return png(axes)


def score_clusters(model: ScoreModel, experiments: Mapping[str, Experiment]) -> bytes:
    """Plots each sample's positive score against its score for the first other class."""
    positive = model.card.positive
    classes = model.card.classes
    other = next(name for name in classes if name != positive)
    axes, charts = _grid(len(experiments))
    for chart, (title, experiment) in zip(charts, experiments.items(), strict=True):
        points = np.column_stack(
            [experiment.class_scores(positive), experiment.class_scores(other)]
        )
        _scatter(chart, points, experiment.cohort.labels, classes)
        chart.axvline(model.scorers[0].card.cutoff.value, color="grey", linestyle=":")
        chart.set(
            title=escape_label(title),
            xlabel=escape_label(f"p({positive})"),
            ylabel=escape_label(f"p({other})"),
        )
    return png(axes)


def training_charts(model: ScoreModel, cohort: Cohort) -> dict[str, bytes]:
    """Draws the data that the weights were fitted on, and returns the charts by title.

    These samples are no test of the weights.
    """
    scorer = model.scorers[0]
    labels = cohort.labels
    logs = scorer.log_counts(cohort.rows(scorer.layout.sites))
    rows = join_features(logs, cohort.extras)
    factors = WeightedFactors(scorer.layout).fit(rows, labels)
    spaces = {"before weighting": rows, "after weighting": factors.transform(rows)}
    pca = panels(1, 2)
    for chart, (title, values) in zip(pca[0], spaces.items(), strict=True):
        values = values[:, : values.shape[1] - cohort.extras.shape[1]]
        # A column of zeros is added, since a single factor has no second component.
        points = PCA(2, random_state=0).fit_transform(np.column_stack([values, 0 * values[:, 0]]))
        _scatter(chart, points, labels, model.card.classes)
        chart.set(title=title, xlabel="component 1", ylabel="component 2")
    return {
        "Volcano plots": _volcanoes(model, factors),
        "Weights": _weights_chart(model),
        "Principal components": png(pca),
        "Heat map": _heat_map(model, logs, labels),
    }


def _volcanoes(model: ScoreModel, factors: WeightedFactors) -> bytes:
    sites = model.card.layout.sites
    targets = model.card.layout.panel.targets
    shown = [(pair, site) for site in range(len(sites)) for pair in range(len(factors.pairs_))]
    axes, charts = _grid(min(len(shown), MAX_COLUMNS * MAX_ROWS))
    for chart, (pair, site) in zip(charts, shown, strict=False):
        x, y = factors.log_fold_[pair, site], factors.significance_[pair, site]
        chart.scatter(x, y, 8, np.where(np.abs(x * y) > 10, "crimson", "grey"))
        for rank, (target,) in enumerate(_largest(x * y, NAMED_IN_VOLCANO)):
            place = {"xytext": (0, -10 - 9 * rank), "textcoords": "offset points", "ha": "center"}
            line = {"arrowstyle": "-", "linewidth": 0.4}
            chart.annotate(
                escape_label(targets[target]),
                (x[target], y[target]),
                size=7,
                arrowprops=line,
                **place,
            )
        chart.set_title(
            escape_label(f"{' / '.join(factors.pairs_[pair])} {sites[site]}"), fontsize=10
        )
        chart.set(xlabel="log2 fold difference", ylabel="−log10 p")
    return png(axes)


def _weights_chart(model: ScoreModel) -> bytes:
    axes = panels(1, 1, 5)
    weights = model.scorers[0].evidence.weights
    shown = sorted(_largest(weights, WEIGHTS_SHOWN), key=weights.__getitem__)
    names = [_target_name(model, site, target) for site, target in shown]
    axes[0, 0].barh(names, [weights[index] for index in shown])
    axes[0, 0].set_xlabel(escape_label(f"weight for {model.card.positive}"))
    return png(axes)


def _heat_map(model: ScoreModel, logs: Array, labels: Array) -> bytes:
    axes = panels(1, 1, 6.5, wide=True)
    order = np.argsort(labels, kind="stable")
    weights = model.scorers[0].evidence.weights
    shown = sorted(_largest(weights, HEAT_MAP_ROWS), key=lambda index: -weights[index])
    values = np.array([logs[order, site, target] for site, target in shown])
    values = (values - values.mean(1, keepdims=True)) / values.std(1, keepdims=True).clip(1e-9)
    chart = axes[0, 0]
    image = chart.imshow(values, "RdBu_r", aspect="auto", vmin=-2.5, vmax=2.5, interpolation="none")
    chart.figure.colorbar(image, label="log count, in standard deviations")
    names, firsts, counts = np.unique(labels[order], return_index=True, return_counts=True)
    chart.set_xticks(firsts + counts / 2 - 0.5, map(escape_label, names))
    row_names = [_target_name(model, site, target) for site, target in shown]
    chart.set_yticks(range(len(shown)), row_names, fontsize=8)
    for first in firsts[1:]:
        chart.axvline(first - 0.5, color="black")
    return png(axes)


def _grid(count: int) -> tuple[Array, Array]:
    """Returns a grid of axes, and the first `count` of them. The others are hidden."""
    axes = panels(math.ceil(count / MAX_COLUMNS), min(count, MAX_COLUMNS))
    for unused in axes.flat[count:]:
        unused.set_visible(False)
    return axes, axes.flat[:count]


def _plot_roc(chart: Any, truth: Mask, scores: Array, name: str) -> None:
    if truth.any() and not truth.all():
        fpr, tpr, _ = roc_curve(truth, scores)
        chart.plot(fpr, tpr, label=escape_label(f" {name}: {auc(fpr, tpr):.3f}"))
        chart.legend(loc="lower right", title="AUC", fontsize=8)
    chart.set(xlabel="1 − specificity", ylabel="sensitivity")


def _scatter(chart: Any, points: Array, labels: Array, classes: tuple[str, ...]) -> None:
    for name in classes:
        chart.scatter(*points[labels == name].T, 16, label=escape_label(f" {name}"), alpha=0.7)
    chart.legend(fontsize=8)


def _largest(weights: Array, count: int) -> list[tuple[int, ...]]:
    """Returns the indices of the weights that are largest in absolute value."""
    order = np.argsort(-np.abs(weights), axis=None)[:count]
    return list(zip(*np.unravel_index(order, weights.shape), strict=True))


def _target_name(model: ScoreModel, site: int, target: int) -> str:
    layout = model.card.layout
    return escape_label(f"{layout.panel.targets[target]} {layout.sites[site]}".strip())
