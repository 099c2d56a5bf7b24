"""Says where a slide's stain and scan are unlike those of a model's training slides."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

# By the name of each measure, which `slides/appearance.py` takes.
Appearance = dict[str, float]
Limits = Mapping[str, tuple[float, float]]

# The limits lie at least this factor beyond the most extreme training slide.
LEAST_MARGIN = 1.1


class Bound(NamedTuple):
    # The limit lies at least this factor from the nearer quartile of the training slides.
    factor: float
    fault: str
    # An upper limit is never under this, since a factor means little for a measure near zero.
    least: float = 0


# The measure that a net takes itself: how far its features lie from those of its training.
FEATURES = "features"
STAIN = "check the stain and the lamp"
SCALE = "check the pixel size"
# The lower and the upper bound of each measure. The factors span the variety of sound H&E.
BOUNDS = {
    "depth": (Bound(1 / 2.1, "its stain is too faint"), Bound(2.5, "it is too dark")),
    "eosin": (Bound(0, ""), Bound(1.5, f"it lacks eosin; {STAIN}", least=0.6)),
    "haematoxylin": (
        Bound(1 / 1.45, f"it lacks haematoxylin; {STAIN}"),
        Bound(1.45, f"it is too blue; {STAIN}"),
    ),
    "yellowness": (
        Bound(1 / 1.3, f"it is too violet; {STAIN}"),
        Bound(1.25, f"it is too brown or grey; {STAIN}"),
    ),
    "nuclear_size": (
        Bound(1 / 1.38, f"its nuclei are too small; {SCALE}"),
        Bound(1.5, f"its nuclei are too large or too soft; {SCALE}"),
    ),
    # The same for a model that knows no scale, in units of its patches.
    "grain": (
        Bound(1 / 1.45, "its detail is too fine; check the magnification"),
        Bound(1.5, "its detail is too coarse; check the magnification and the focus"),
    ),
    "sharpness": (Bound(0.5, "it is too soft; check the focus"), Bound(3, "it is too noisy")),
    "blockiness": (Bound(0, ""), Bound(1.5, "it is compressed too hard")),
    FEATURES: (Bound(0, ""), Bound(1.6, "the net sees something else in it", least=0.15)),
}
# The limits of the ganglion starter. They serve for bundles that store none.
USUAL: Limits = {
    "depth": (0.29, 2.588),
    "eosin": (0.0, 0.658),
    "haematoxylin": (0.464, 1.134),
    "yellowness": (0.373, 0.678),
    "nuclear_size": (3.004, 7.064),
    "sharpness": (0.285, 2.204),
    "blockiness": (0.0, 1.665),
}


def limits_of(trained: Sequence[Appearance], earlier: Limits) -> dict[str, tuple[float, float]]:
    """Returns the range of each measure that a model accepts. It keeps any `earlier` range."""
    limits = {}
    for name, (below, above) in BOUNDS.items():
        if values := [each[name] for each in trained if name in each]:
            least, lower, upper, most = np.quantile(values, [0, 0.25, 0.75, 1]).tolist()
            ends = [lower * below.factor, least / LEAST_MARGIN, *earlier.get(name, ())]
            ends += [upper * above.factor, most * LEAST_MARGIN]
            limits[name] = round(min(ends), 3), round(max(*ends, above.least), 3)
    return limits


def departures(name: str, appearance: Appearance, limits: Limits) -> list[str]:
    """Returns a problem if the named slide lies outside the limits, and none otherwise."""
    for key, value in appearance.items():
        low, high = limits.get(key, (value, value))
        if not low <= value <= high:
            figure = f"{key.replace('_', ' ')} {value:.2f}, outside {low:.2f} to {high:.2f}"
            fault = BOUNDS[key][value > high].fault
            return [f"{name} is unlike the model's training tissue ({figure}): {fault}"]
    return []
