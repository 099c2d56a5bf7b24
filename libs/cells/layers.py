"""Segments a slide's tissue into layers."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from mucosa.libs.arrays import Array, Mask, softmax
from mucosa.libs.nets.predict import predict
from mucosa.libs.nets.spec import ALIGN_PX, DenseSpec, Net, TransformerSpec
from mucosa.libs.parallel import MapFn
from mucosa.libs.slides import Box, Slide
from mucosa.libs.slides.cover import cover
from mucosa.libs.slides.raster import Raster, dilate
from mucosa.libs.slides.tissue import MASK_MPP

# Both are in pixels of the tissue mask.
REGION_PX, SEGMENTED_REGION_PX = 128, 156
CONTEXT_PX = 48  # of the net, read around each region
# A transformer's windows lie at most this share of their side apart.
STEP_SHARE = 0.82
WINDOWS_PER_TASK = 6
MOST_WEIGHT = 16
# A patch of a layer is convincing if this share of it has at least this probability.
CONVINCING_SHARE, CONVINCING_PROBABILITY = 0.4, 0.9


@dataclass(frozen=True)
class Layers:
    """Maps on the tissue mask's grid."""

    names: tuple[str, ...]
    tissue: Raster
    # For each layer, from 0 to 255. Bytes, because the map spans the slide.
    probabilities: Array

    def probability(self, name: str) -> Array:
        """A layer that the model does not know has no belief anywhere."""
        if name not in self.names:
            return np.zeros(self.probabilities.shape[:2], np.uint8)
        return self.probabilities[..., self.names.index(name)]

    @functools.cached_property
    def likeliest(self) -> Array:
        """Indices into `names`, and -1 on glass."""
        likeliest = np.full(self.tissue.values.shape, -1, np.int8)
        likeliest[self.tissue.values] = self.probabilities[self.tissue.values].argmax(-1)
        return likeliest

    def mask(self, *names: str) -> Mask:
        """Marks the tissue whose likeliest layer is one of these."""
        # The last entry stands for glass.
        chosen: Mask = np.array([*(each in names for each in self.names), False])[self.likeliest]
        return chosen

    def convincing(self, name: str, share: float = CONVINCING_SHARE) -> Mask:
        """Marks the connected patches of a layer of which the net is sure in good part.

        Tissue of a kind that the net has never seen gets some class too, but seldom a sure one.
        """
        mask = self.mask(name)
        patches: Array = cv2.connectedComponents(mask.view(np.uint8))[1][mask]
        sure = self.probability(name)[mask] >= 255 * CONVINCING_PROBABILITY
        convinces = np.bincount(patches, sure) >= share * np.bincount(patches)
        mask[mask] = convinces[patches]
        return mask

    def surely(self, names: tuple[str, ...], probability: float, margin_um: float) -> Mask:
        """Tissue in one of these layers, and at least `margin_um` from any that may not be."""
        sure = np.any([self.probability(name) >= 255 * probability for name in names], axis=0)
        doubtful = dilate(self.tissue.values & ~sure, margin_um / self.tissue.mpp)
        ruled_out: Mask = self.tissue.values & ~doubtful
        return ruled_out


def regions_of(mask: Raster, side_px: int = REGION_PX) -> list[Box]:
    """The units of work that a slide's tissue is cut into."""
    return [box for box in mask.box.split(side_px) if mask.crop(box).values.any()]


def segment(
    spec: DenseSpec, tissue: Raster, work: Callable[[list[Box]], list[Raster]], spread: MapFn
) -> Layers:
    """`work` is `segment_parts`, given its net and slide wherever it runs."""
    votes = Raster(np.zeros((*tissue.values.shape, len(spec.classes)), np.uint16), tissue.mpp)
    for found in spread(work, _tasks(tissue, spec)):
        for each in found:
            votes.add(each)
    probabilities, counted = np.zeros(votes.values.shape, np.uint8), votes.values[tissue.values]
    probabilities[tissue.values] = np.rint(
        counted * (255 / counted.sum(1, np.float32, keepdims=True))
    )
    return Layers(spec.classes, tissue, probabilities)


def _tasks(tissue: Raster, spec: DenseSpec) -> list[list[Box]]:
    """Cuts the tissue into parts that the net sees at once, and groups them into units of work."""
    if not isinstance(spec, TransformerSpec):
        return [[tissue.crop(box).occupied()] for box in regions_of(tissue, SEGMENTED_REGION_PX)]
    parts = cover(tissue, max(1, int(spec.window_px * STEP_SHARE * spec.mpp / tissue.mpp)))
    return [parts[i : i + WINDOWS_PER_TASK] for i in range(0, len(parts), WINDOWS_PER_TASK)]


def segment_parts(net: Net, slide: Slide, parts: list[Box]) -> list[Raster]:
    """Returns weighted beliefs for each part, or for a transformer's whole window around it."""
    spec, scale = net.spec, MASK_MPP / net.spec.mpp
    if isinstance(spec, TransformerSpec):
        # Each window is centred on its tissue, which then has the most context on every side.
        middles = [(box.x + box.width / 2, box.y + box.height / 2) for box in parts]
        windows = [Box.around(x * scale, y * scale, spec.window_px) for x, y in middles]
        parts = [window.scaled(1 / scale) for window in windows]
    else:
        windows = [box.scaled(scale).grown(CONTEXT_PX).aligned(ALIGN_PX) for box in parts]
    # Damage here was met, and listed, when the tissue was found.
    results = predict(net, slide, windows, [])
    return [
        _votes(logits, window, part, spec)
        for window, part, (_, logits) in zip(windows, parts, results, strict=True)
    ]


def _votes(logits: Array, window: Box, part: Box, spec: DenseSpec) -> Raster:
    """Resamples the net's output for a window to a part of the tissue mask's grid."""
    grid = Raster(np.empty((part.height, part.width)), MASK_MPP, part.x, part.y)
    pixels = grid.centres() / spec.mpp - window[:2]
    x, y = cv2.split((pixels / spec.stride_px - 0.5).astype(np.float32))
    probabilities = [
        cv2.remap(probability, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        for probability in cv2.split(np.rint(255 * softmax(logits)).astype(np.uint8))
    ]
    # Where windows overlap, each counts by how much context it has there.
    to_edge = np.minimum(pixels, window[2:] - pixels).min(-1, keepdims=True) * spec.mpp / MASK_MPP
    return grid.like(np.dstack(probabilities) * to_edge.clip(1, MOST_WEIGHT).astype(np.uint16))
