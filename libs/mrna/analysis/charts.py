"""The paper's figures."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.decomposition import PCA
from sklearn.metrics import auc, roc_curve

from mucosa.libs.arrays import Array, Mask
from mucosa.libs.mrna.analysis.evaluation import Experiment
from mucosa.libs.mrna.cohort import Cohort, join
from mucosa.libs.mrna.estimators import WeightedFactors
from mucosa.libs.mrna.model import ScoreModel
from mucosa.libs.reports.charts import panels, plain, png

MOST_COLUMNS, MOST_ROWS = 3, 4
NAMED_IN_VOLCANO, WEIGHTS_SHOWN, SINGLE_GENES, HEAT_MAP_ROWS = 4, 20, 5, 30


def roc_by_class(trials: Mapping[str, Experiment]) -> bytes:
    axes, charts = _grid(len(trials))
    for chart, (title, trial) in zip(charts, trials.items(), strict=True):
        for name in trial.scores[0].scores:
            _roc(chart, trial.cohort.labels == name, trial.of_class(name), f"p({name})")
        chart.set_title(plain(title), fontsize=10)
    return png(axes)


def single_gene_roc(model: ScoreModel, title: str, trial: Experiment) -> bytes:
    """The transcripts are chosen, and turned the right way up, by the model."""
    scorer, positive = model.scorers[0], model.card.positive
    axes, truth = panels(1, 1, 4.4), trial.cohort.labels == positive
    logs, weights = scorer.logs(trial.cohort.rows(scorer.layout.sites)), scorer.evidence.weights
    _roc(axes[0, 0], truth, trial.of_class(positive), f"p({positive})")
    for site, target in _largest(weights, SINGLE_GENES):
        name = _name(model, site, target)
        _roc(axes[0, 0], truth, logs[:, site, target] * np.sign(weights[site, target]), name)
    axes[0, 0].set_title(plain(title))
    return png(axes)


def score_clusters(model: ScoreModel, trials: Mapping[str, Experiment]) -> bytes:
    positive, classes = model.card.positive, model.card.classes
    other = next(name for name in classes if name != positive)
    axes, charts = _grid(len(trials))
    for chart, (title, trial) in zip(charts, trials.items(), strict=True):
        points = np.column_stack([trial.of_class(positive), trial.of_class(other)])
        _scatter(chart, points, trial.cohort.labels, classes)
        chart.axvline(model.scorers[0].fitted.cutoff.value, color="grey", linestyle=":")
        chart.set(title=plain(title), xlabel=plain(f"p({positive})"), ylabel=plain(f"p({other})"))
    return png(axes)


def training_charts(model: ScoreModel, cohort: Cohort) -> dict[str, bytes]:
    """What the weights were made from. These samples are no test of them."""
    scorer, labels = model.scorers[0], cohort.labels
    logs = scorer.logs(cohort.rows(scorer.layout.sites))
    rows = join(logs, cohort.extras)
    factors = WeightedFactors(scorer.layout).fit(rows, labels)
    spaces = {"before weighting": rows, "after weighting": factors.transform(rows)}
    pca = panels(1, 2)
    for chart, (title, values) in zip(pca[0], spaces.items(), strict=True):
        values = values[:, : values.shape[1] - cohort.extras.shape[1]]
        # A single factor has no second component.
        points = PCA(2, random_state=0).fit_transform(np.column_stack([values, 0 * values[:, 0]]))
        _scatter(chart, points, labels, model.card.classes)
        chart.set(title=title, xlabel="component 1", ylabel="component 2")
    return {
        "Volcano plots": _volcanoes(model, factors),
        "Weights": _weights(model),
        "Principal components": png(pca),
        "Heat map": _heat_map(model, logs, labels),
    }


def _volcanoes(model: ScoreModel, factors: WeightedFactors) -> bytes:
    sites, targets = model.card.layout.sites, model.card.layout.panel.targets
    shown = [(pair, site) for site in range(len(sites)) for pair in range(len(factors.pairs_))]
    axes, charts = _grid(min(len(shown), MOST_COLUMNS * MOST_ROWS))
    for chart, (pair, site) in zip(charts, shown, strict=False):
        x, y = factors.log_fold_[pair, site], factors.significance_[pair, site]
        chart.scatter(x, y, 8, np.where(np.abs(x * y) > 10, "crimson", "grey"))
        for turn, (target,) in enumerate(_largest(x * y, NAMED_IN_VOLCANO)):
            place = {"xytext": (0, -10 - 9 * turn), "textcoords": "offset points", "ha": "center"}
            line = {"arrowstyle": "-", "linewidth": 0.4}
            chart.annotate(
                plain(targets[target]), (x[target], y[target]), size=7, arrowprops=line, **place
            )
        chart.set_title(plain(f"{' / '.join(factors.pairs_[pair])} {sites[site]}"), fontsize=10)
        chart.set(xlabel="log2 fold difference", ylabel="−log10 p")
    return png(axes)


def _weights(model: ScoreModel) -> bytes:
    axes, weights = panels(1, 1, 5), model.scorers[0].evidence.weights
    shown = sorted(_largest(weights, WEIGHTS_SHOWN), key=weights.__getitem__)
    axes[0, 0].barh([_name(model, *each) for each in shown], [weights[each] for each in shown])
    axes[0, 0].set_xlabel(plain(f"weight for {model.card.positive}"))
    return png(axes)


def _heat_map(model: ScoreModel, logs: Array, labels: Array) -> bytes:
    axes, order = panels(1, 1, 6.5, wide=True), np.argsort(labels, kind="stable")
    weights = model.scorers[0].evidence.weights
    shown = sorted(_largest(weights, HEAT_MAP_ROWS), key=lambda each: -weights[each])
    values = np.array([logs[order, site, target] for site, target in shown])
    values = (values - values.mean(1, keepdims=True)) / values.std(1, keepdims=True).clip(1e-9)
    chart = axes[0, 0]
    image = chart.imshow(values, "RdBu_r", aspect="auto", vmin=-2.5, vmax=2.5, interpolation="none")
    chart.figure.colorbar(image, label="log count, in standard deviations")
    names, firsts, counts = np.unique(labels[order], return_index=True, return_counts=True)
    chart.set_xticks(firsts + counts / 2 - 0.5, map(plain, names))
    chart.set_yticks(range(len(shown)), [_name(model, *each) for each in shown], fontsize=8)
    for first in firsts[1:]:
        chart.axvline(first - 0.5, color="black")
    return png(axes)


def _grid(count: int) -> tuple[Array, Array]:
    axes = panels(-(-count // MOST_COLUMNS), min(count, MOST_COLUMNS))
    for spare in axes.flat[count:]:
        spare.set_visible(False)
    return axes, axes.flat[:count]


def _roc(chart: Any, truth: Mask, scores: Array, name: str) -> None:
    if truth.any() and not truth.all():
        alarms, found, _ = roc_curve(truth, scores)
        chart.plot(alarms, found, label=plain(f" {name}: {auc(alarms, found):.3f}"))
        chart.legend(loc="lower right", title="AUC", fontsize=8)
    chart.set(xlabel="1 − specificity", ylabel="sensitivity")


def _scatter(chart: Any, points: Array, labels: Array, classes: tuple[str, ...]) -> None:
    for name in classes:
        chart.scatter(*points[labels == name].T, 16, label=plain(f" {name}"), alpha=0.7)
    chart.legend(fontsize=8)


def _largest(weights: Array, count: int) -> list[tuple[int, ...]]:
    order = np.argsort(-np.abs(weights), axis=None)[:count]
    return list(zip(*np.unravel_index(order, weights.shape), strict=True))


def _name(model: ScoreModel, site: int, target: int) -> str:
    layout = model.card.layout
    return plain(f"{layout.panel.targets[target]} {layout.sites[site]}".strip())
