"""Detects when a slide's stain and scan are unlike those of a model's training slides."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

# An appearance holds a slide's measures by name. `slides/quality/appearance.py` takes them.
Appearance = dict[str, float]
# Limits hold the lowest and the highest value that a model accepts for each measure.
Limits = Mapping[str, tuple[float, float]]

# The limits lie at least this factor beyond the most extreme training slide.
MIN_MARGIN = 1.1


class Bound(NamedTuple):
    """Says how to set one limit of a measure, and what to report about a slide beyond it."""

    # The limit lies at least this factor from the nearer quartile of the training slides.
    factor: float
    fault: str
    # An upper limit is never under this, since a factor means little for a measure near zero.
    floor: float = 0


# A net takes this measure itself: how far its features lie from those of its training data.
FEATURES = "features"
CHECK_STAIN = "check the stain and the lamp"
CHECK_SCALE = "check the pixel size"
# Each measure has a lower and an upper bound. The factors span the variety of good H&E slides.
BOUNDS = {
    "depth": (
        Bound(1 / 2.1, "its stain is too faint, or it is only fat"),
        Bound(2.5, "it is too dark"),
    ),
    "eosin": (Bound(0, ""), Bound(1.5, f"it lacks eosin; {CHECK_STAIN}", floor=0.6)),
    "haematoxylin": (
        Bound(1 / 1.45, f"it lacks haematoxylin; {CHECK_STAIN}"),
        Bound(1.45, f"it is too blue; {CHECK_STAIN}"),
    ),
    "yellowness": (
        Bound(1 / 1.3, f"it is too violet; {CHECK_STAIN}"),
        Bound(1.25, f"it is too brown or grey; {CHECK_STAIN}"),
    ),
    "nuclear_size": (
        Bound(1 / 1.38, f"its nuclei are too small; {CHECK_SCALE}"),
        Bound(1.5, f"its nuclei are too large or too soft; {CHECK_SCALE}"),
    ),
    # This replaces the nuclear size for a model that knows no scale, in units of its patches.
    "grain": (
        Bound(1 / 1.45, "its detail is too fine; check the magnification"),
        Bound(1.5, "its detail is too coarse; check the magnification and the focus"),
    ),
    "sharpness": (Bound(0.5, "it is too soft; check the focus"), Bound(3, "it is too noisy")),
    "blockiness": (Bound(0, ""), Bound(1.5, "it is compressed too hard")),
    FEATURES: (Bound(0, ""), Bound(1.6, "the net sees something else in it", floor=0.15)),
}
# These are the ganglion starter model's limits. They are used for bundles that store none.
DEFAULT_LIMITS: Limits = {
    "depth": (0.29, 2.588),
    "eosin": (0.0, 0.658),
    "haematoxylin": (0.464, 1.134),
    "yellowness": (0.373, 0.678),
    "nuclear_size": (3.004, 7.064),
    "sharpness": (0.285, 2.204),
    "blockiness": (0.0, 1.665),
}


def fit_limits(trained: Sequence[Appearance], earlier: Limits) -> dict[str, tuple[float, float]]:
    """Returns the range of each measure that a model accepts, given its training slides.

    Each range is widened to include the `earlier` range of the same measure.
    """
    limits = {}
    for name, (below, above) in BOUNDS.items():
        values = [appearance[name] for appearance in trained if name in appearance]
        if values:
            quantiles = np.quantile(values, [0, 0.25, 0.75, 1]).tolist()
            lowest, lower_quartile, upper_quartile, highest = quantiles
            ends = [lower_quartile * below.factor, lowest / MIN_MARGIN, *earlier.get(name, ())]
            ends += [upper_quartile * above.factor, highest * MIN_MARGIN]
            limits[name] = round(min(ends), 3), round(max(*ends, above.floor), 3)
    return limits


def shift_problems(name: str, appearance: Appearance, limits: Limits) -> list[str]:
    """Returns a message about the slide's first measure outside the limits, or an empty list."""
    for key, value in appearance.items():
        low, high = limits.get(key, (value, value))
        if not low <= value <= high:
            detail = f"{key.replace('_', ' ')} {value:.2f}, outside {low:.2f} to {high:.2f}"
            below, above = BOUNDS[key]
            fault = above.fault if value > high else below.fault
            return [f"{name} is unlike the model's training tissue ({detail}): {fault}"]
    return []
