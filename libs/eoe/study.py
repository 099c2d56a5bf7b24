"""Compares strategies as the paper does: with each other, with baselines and with a control."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from mucosa.libs.arrays import Array
from mucosa.libs.eoe.cohort import Split
from mucosa.libs.eoe.evaluation import Evaluation, evaluate
from mucosa.libs.eoe.pictures import patch_histograms, roc_space
from mucosa.libs.eoe.scoring import ScoredImage
from mucosa.libs.eoe.settings import Strategy, Vote
from mucosa.libs.eoe.texture import BASELINES, baseline_scores
from mucosa.libs.manifest import ManifestEntry
from mucosa.libs.metrics import BinaryMetrics, binary_metrics


def smallest_patch_strategy(strategies: Sequence[Strategy]) -> Strategy:
    """Returns the strategy with the smallest patches, on which the paper runs its control."""
    return min(strategies, key=lambda strategy: strategy.patch_px or np.inf)


def evaluate_pooled(by_split: Iterable[Sequence[ScoredImage]], strategy: Strategy) -> Evaluation:
    """Evaluates the test images of all the splits together, by majority vote."""
    return evaluate([image for images in by_split for image in images], strategy, Vote())


def evaluate_baselines(
    splits: Sequence[Split], features: Mapping[ManifestEntry, Array], positive: str
) -> dict[str, BinaryMetrics]:
    """Fits each texture baseline on every split, and returns its metrics on all the test images.

    Each image has one row of `features`, or none if it could not be read; it is then left out.
    """

    def usable(entries: Sequence[ManifestEntry]) -> list[ManifestEntry]:
        return [entry for entry in entries if len(features[entry])]

    def rows(entries: Sequence[ManifestEntry]) -> Array:
        return np.array([features[entry][0] for entry in entries])

    def targets(entries: Sequence[ManifestEntry]) -> Array:
        return np.array([entry.label == positive for entry in entries])

    splits = [Split(split.name, usable(split.train), usable(split.test)) for split in splits]
    tested = [entry for split in splits for entry in split.test]
    patients = np.array([entry.patient for entry in tested])
    metrics = {}
    for name in BASELINES:
        scores = np.concatenate(
            [
                baseline_scores(name, rows(split.train), targets(split.train), rows(split.test))
                for split in splits
                if split.test
            ]
        )
        metrics[f"texture, {name}"] = binary_metrics(targets(tested), scores >= 0, scores, patients)
    return metrics


def plot_methods(
    evaluations: Mapping[str, Evaluation], baselines: Mapping[str, BinaryMetrics]
) -> bytes:
    """Plots every strategy and baseline in ROC space as a PNG, by its calls on images."""
    methods = {name: evaluation.by_image for name, evaluation in evaluations.items()}
    methods.update(baselines)
    return roc_space(
        {name: (metrics.tpr.share, metrics.tnr.share) for name, metrics in methods.items()}
    )


def plot_against_control(
    name: str, evaluation: Evaluation, control: Evaluation | None, classes: tuple[str, str]
) -> bytes:
    """Plots as a PNG a strategy's patch histograms, above those of any random-label control."""
    histograms = {name: evaluation.histograms}
    if control:
        histograms["random labels"] = control.histograms
    return patch_histograms(histograms, classes)
