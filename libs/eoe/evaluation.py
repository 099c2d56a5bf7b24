"""The paper's tables, for one model's scores on labelled images."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np
from pydantic import BaseModel

from mucosa.libs.eoe.locality import Locality, locality
from mucosa.libs.eoe.scoring import ScoredImage
from mucosa.libs.eoe.settings import Strategy, Vote
from mucosa.libs.eoe.voting import call
from mucosa.libs.errors import InputError
from mucosa.libs.metrics import BinaryMetrics, Proportion, binary_metrics
from mucosa.libs.status import Status

AGGREGATIONS = {
    **{f"vote of {share:.0%}": Vote(threshold=share) for share in (0.1, 0.3, 0.5, 0.7, 0.9)},
    "mean probability": Vote(aggregate="mean"),
    "hierarchical clustering": Vote(aggregate="clusters"),
}
MOST_SIZES_LISTED = 8
HISTOGRAM_BINS = 20


class Evaluation(BaseModel, frozen=True):
    by_image: BinaryMetrics
    by_patch: BinaryMetrics | None
    aggregations: dict[str, BinaryMetrics]
    accuracy_by_size: dict[str, Proportion]
    accuracy_by_downscale: dict[str, Proportion]
    called_positive_by_peak_count: dict[str, Proportion]
    locality: Locality | None
    # Patches by probability, from negative images and from positive ones.
    histograms: tuple[list[int], list[int]]
    # Images that are in no figure, and why.
    not_called: list[str]


def evaluate(scored: Sequence[ScoredImage], strategy: Strategy, vote: Vote) -> Evaluation:
    images = [each for each in scored if each.reading.status == Status.OK]
    if not images:
        raise InputError(f"no image could be classified: {scored[0].reading.reason}")
    truth = np.array([each.positive for each in images])
    patients = np.array([each.entry.patient for each in images])
    means = np.array([each.probabilities.mean() for each in images])
    counts = [len(each.probabilities) for each in images]
    patches = np.concatenate([each.probabilities for each in images])
    called = np.array([call(each.reading, vote) for each in images])

    def by_image(how: Vote) -> BinaryMetrics:
        calls = np.array([call(each.reading, how) for each in images])
        return binary_metrics(truth, calls, means, patients)

    def shares(
        group_of: Callable[[ScoredImage], str | None], hits: Sequence[bool]
    ) -> dict[str, Proportion]:
        groups = defaultdict(list)
        for each, hit in sorted(zip(images, hits, strict=True), key=lambda pair: _area(pair[0])):
            groups[group_of(each)].append(hit)
        return {name: Proportion.of(sum(each), len(each)) for name, each in groups.items() if name}

    def size(image: ScoredImage) -> str:
        return (
            "{} × {}".format(*image.reading.size)
            if few_sizes
            else _band(_area(image) / 1e6, " Mpx")
        )

    def downscale(image: ScoredImage) -> str:
        factor = image.reading.boxes[0, 2:].prod() / strategy.input_px**2
        return f"{factor:.2g}" if few_sizes else _band(factor, "")

    def histogram(positive: bool) -> list[int]:
        own = patches[truth.repeat(counts) == positive]
        return list(map(int, np.histogram(own, HISTOGRAM_BINS, (0, 1))[0]))

    few_sizes = len({each.reading.size for each in images}) <= MOST_SIZES_LISTED
    by_patch = truth.repeat(counts), patches >= 0.5, patches, patients.repeat(counts)
    by_peak = shares(_peak_band, called.tolist())
    return Evaluation(
        by_image=by_image(vote),
        by_patch=None if strategy.is_whole else binary_metrics(*by_patch),
        aggregations={
            name: by_image(how) for name, how in AGGREGATIONS.items() if not strategy.is_whole
        },
        accuracy_by_size=shares(size, (called == truth).tolist()),
        accuracy_by_downscale=shares(downscale, (called == truth).tolist()),
        called_positive_by_peak_count={
            band: by_peak[band] for band in ("0", "1–14", "15 or more") if band in by_peak
        },
        locality=locality(images),
        histograms=(histogram(False), histogram(True)),
        not_called=[each.reading.reason for each in scored if each.reading.status != Status.OK],
    )


def _peak_band(image: ScoredImage) -> str | None:
    """The paper's controls had no eosinophils at all, so those with a few are kept apart."""
    count = image.entry.peak_count
    return None if count is None else "0" if count == 0 else "1–14" if count < 15 else "15 or more"


def _area(image: ScoredImage) -> int:
    return image.reading.size[0] * image.reading.size[1]


def _band(value: float, unit: str) -> str:
    low = 4 ** np.floor(np.log2(value) / 2)
    return f"{low:g} to {4 * low:g}{unit}"
