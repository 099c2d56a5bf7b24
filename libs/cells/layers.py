"""Segments a slide's tissue into layers."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from mucosa.libs.arrays import Array, Mask
from mucosa.libs.logits import softmax
from mucosa.libs.nets.predict import predict
from mucosa.libs.nets.spec import ALIGN_PX, Net, NetSpec, TransformerSpec
from mucosa.libs.parallel import Spread
from mucosa.libs.slides import Box, Slide
from mucosa.libs.slides.raster import Raster, dilate

REGION_PX = 128  # of the tissue mask
CONTEXT_PX = 48  # of the net, read around each region
# The middle of a transformer's window is kept, and the rest is its context.
KEPT_SHARE = 0.8


@dataclass(frozen=True)
class Layers:
    """Maps on the tissue mask's grid."""

    names: tuple[str, ...]
    tissue: Raster
    # For each layer, from 0 to 255. Bytes, because the map spans the slide.
    beliefs: Array

    def belief(self, name: str) -> Array:
        """A layer that the model does not know has no belief anywhere."""
        if name not in self.names:
            return np.zeros(self.beliefs.shape[:2], np.uint8)
        return self.beliefs[..., self.names.index(name)]

    @functools.cached_property
    def likeliest(self) -> Array:
        """Indices into `names`, and -1 on glass."""
        likeliest = np.full(self.tissue.values.shape, -1, np.int8)
        likeliest[self.tissue.values] = self.beliefs[self.tissue.values].argmax(-1)
        return likeliest

    def mask(self, *names: str) -> Mask:
        """Marks the tissue whose likeliest layer is one of these."""
        # The last entry stands for glass.
        chosen: Mask = np.array([*(each in names for each in self.names), False])[self.likeliest]
        return chosen

    def surely(self, names: tuple[str, ...], probability: float, margin_um: float) -> Mask:
        """Tissue in one of these layers, and at least `margin_um` from any that may not be."""
        sure = np.any([self.belief(name) >= 255 * probability for name in names], axis=0)
        doubtful = dilate(self.tissue.values & ~sure, margin_um / self.tissue.mpp)
        ruled_out: Mask = self.tissue.values & ~doubtful
        return ruled_out


def regions_of(mask: Raster) -> list[Box]:
    """The units of work that a slide's tissue is cut into."""
    return [box for box in mask.box.split(REGION_PX) if mask.crop(box).values.any()]


def segment(
    names: tuple[str, ...], tissue: Raster, work: Callable[[Raster], Array], spread: Spread
) -> Layers:
    """`work` is `segment_region`, given its net and slide wherever it runs."""
    beliefs = np.zeros((*tissue.values.shape, len(names)), np.uint8)
    regions = regions_of(tissue)
    for region, found in zip(regions, spread(work, map(tissue.crop, regions)), strict=True):
        beliefs[region.within(tissue.box)] = found
    return Layers(names, tissue, beliefs)


def segment_region(net: Net, slide: Slide, tissue: Raster) -> Array:
    spec = net.spec
    beliefs = np.zeros((*tissue.values.shape, len(spec.classes)), np.uint8)
    windows = _windows(tissue, spec)
    # Damage here was met, and listed, when the tissue was found.
    results = predict(net, slide, list(windows.values()), [])
    for (part, window), (_, logits) in zip(windows.items(), results, strict=True):
        corner_um = np.multiply(window[:2], spec.mpp)
        outputs = (tissue.crop(part).centres() - corner_um) / spec.stride_um - 0.5
        x, y = cv2.split(outputs.astype(np.float32))
        for index, belief in enumerate(cv2.split(np.rint(255 * softmax(logits)).astype(np.uint8))):
            smooth = cv2.remap(belief, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
            beliefs[(*part.within(tissue.box), index)] = smooth
    return beliefs


def _windows(tissue: Raster, spec: NetSpec) -> dict[Box, Box]:
    """Returns the box that the net is shown, in its own pixels, for each part of the mask."""
    scale = tissue.mpp / spec.mpp
    if not isinstance(spec, TransformerSpec):
        part = tissue.occupied()
        return {part: part.scaled(scale).grown(CONTEXT_PX).aligned(ALIGN_PX)}
    parts = tissue.box.split(max(1, int(spec.window_px * KEPT_SHARE / scale)))
    # Each window is centred on its tissue, which then has the most context on every side.
    return {
        part: Box.around(*np.add(part[:2], np.divide(part[2:], 2)) * scale, spec.window_px)
        for part in (tissue.crop(each).occupied() for each in parts)
        if part.area
    }
