"""Computes the paper's tables from one model's scores on labelled images."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np
from pydantic import BaseModel

from mucosa.libs.eoe.locality import Locality, measure_locality
from mucosa.libs.eoe.scoring import ScoredImage
from mucosa.libs.eoe.settings import Strategy, Vote
from mucosa.libs.eoe.voting import call_image
from mucosa.libs.errors import InputError
from mucosa.libs.metrics import BinaryMetrics, Proportion, binary_metrics
from mucosa.libs.status import Status

AGGREGATIONS = {
    **{f"vote of {share:.0%}": Vote(threshold=share) for share in (0.1, 0.3, 0.5, 0.7, 0.9)},
    "mean probability": Vote(aggregate="mean"),
    "hierarchical clustering": Vote(aggregate="clusters"),
}
# With more image sizes than this, the tables group them into bands.
MAX_SIZES_LISTED = 8
HISTOGRAM_BINS = 20


class Evaluation(BaseModel, frozen=True):
    """Holds the metrics of one model on labelled images, overall and by subgroup."""

    by_image: BinaryMetrics
    by_patch: BinaryMetrics | None
    aggregations: dict[str, BinaryMetrics]
    accuracy_by_size: dict[str, Proportion]
    accuracy_by_downscale: dict[str, Proportion]
    called_positive_by_peak_count: dict[str, Proportion]
    locality: Locality | None
    # These count the patches by probability, for negative images and then for positive ones.
    histograms: tuple[list[int], list[int]]
    # Each reason names an image that is in none of the metrics.
    not_called: list[str]


def evaluate(scored: Sequence[ScoredImage], strategy: Strategy, vote: Vote) -> Evaluation:
    """Compares the calls with the labels, over the images whose status is `ok`."""
    images = [image for image in scored if image.patch_scores.status == Status.OK]
    if not images:
        raise InputError(f"no image could be classified: {scored[0].patch_scores.reason}")
    truth = np.array([image.positive for image in images])
    patients = np.array([image.entry.patient for image in images])
    means = np.array([image.probabilities.mean() for image in images])
    called = np.array([call_image(image.patch_scores, vote) for image in images])
    correct = (called == truth).tolist()
    few_sizes = len({image.patch_scores.size for image in images}) <= MAX_SIZES_LISTED

    patch_counts = [len(image.probabilities) for image in images]
    patch_probabilities = np.concatenate([image.probabilities for image in images])
    patch_truth = truth.repeat(patch_counts)

    def image_metrics(rule: Vote) -> BinaryMetrics:
        calls = np.array([call_image(image.patch_scores, rule) for image in images])
        return binary_metrics(truth, calls, means, patients)

    def patch_metrics() -> BinaryMetrics:
        votes = patch_probabilities >= 0.5
        patch_patients = patients.repeat(patch_counts)
        return binary_metrics(patch_truth, votes, patch_probabilities, patch_patients)

    def proportions(
        group_of: Callable[[ScoredImage], str | None], hits: Sequence[bool]
    ) -> dict[str, Proportion]:
        groups = defaultdict(list)
        for image, hit in sorted(zip(images, hits, strict=True), key=lambda pair: _area(pair[0])):
            groups[group_of(image)].append(hit)
        return {
            name: Proportion.of(sum(group), len(group)) for name, group in groups.items() if name
        }

    def size_group(image: ScoredImage) -> str:
        width, height = image.patch_scores.size
        return f"{width} × {height}" if few_sizes else _band(_area(image) / 1e6, " Mpx")

    def downscale_group(image: ScoredImage) -> str:
        _, _, patch_width, patch_height = image.patch_scores.boxes[0]
        factor = patch_width * patch_height / strategy.input_px**2
        return f"{factor:.2g}" if few_sizes else _band(factor, "")

    def histogram(positive: bool) -> list[int]:
        probabilities = patch_probabilities[patch_truth == positive]
        counts, _ = np.histogram(probabilities, HISTOGRAM_BINS, (0, 1))
        return list(map(int, counts))

    by_peak = proportions(_peak_band, called.tolist())
    return Evaluation(
        by_image=image_metrics(vote),
        by_patch=None if strategy.is_whole else patch_metrics(),
        aggregations={
            name: image_metrics(rule)
            for name, rule in AGGREGATIONS.items()
            if not strategy.is_whole
        },
        accuracy_by_size=proportions(size_group, correct),
        accuracy_by_downscale=proportions(downscale_group, correct),
        called_positive_by_peak_count={
            band: by_peak[band] for band in ("0", "1–14", "15 or more") if band in by_peak
        },
        locality=measure_locality(images),
        histograms=(histogram(False), histogram(True)),
        not_called=[
            image.patch_scores.reason for image in scored if image.patch_scores.status != Status.OK
        ],
    )


def _peak_band(image: ScoredImage) -> str | None:
    """Returns the band of the image's peak eosinophil count, if the manifest gives one.

    The paper's controls had no eosinophils at all, so images with a few get a band of their own.
    """
    count = image.entry.peak_count
    if count is None:
        return None
    if count == 0:
        return "0"
    return "1–14" if count < 15 else "15 or more"


def _area(image: ScoredImage) -> int:
    width, height = image.patch_scores.size
    return width * height


def _band(value: float, unit: str) -> str:
    """Names the range between two powers of four that holds the value."""
    low = 4 ** np.floor(np.log2(value) / 2)
    return f"{low:g} to {4 * low:g}{unit}"
