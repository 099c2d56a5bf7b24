"""Segments a slide's tissue into layers."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mucosa.libs.arrays import Array, Mask
from mucosa.libs.logits import softmax
from mucosa.libs.nets.predict import predict
from mucosa.libs.nets.spec import ALIGN_PX, Net
from mucosa.libs.parallel import Spread
from mucosa.libs.slides import Box, Slide
from mucosa.libs.slides.raster import Raster, dilate

REGION_PX = 128  # of the tissue mask
CONTEXT_PX = 48  # of the net, read around each region


@dataclass(frozen=True)
class Layers:
    """Maps on the tissue mask's grid."""

    names: tuple[str, ...]
    tissue: Raster
    # For each layer, from 0 to 255. Bytes, because the map spans the slide.
    beliefs: Array

    def belief(self, name: str) -> Array:
        return self.beliefs[..., self.names.index(name)]

    @functools.cached_property
    def likeliest(self) -> Array:
        """Indices into `names`, and -1 on glass."""
        likeliest = np.full(self.tissue.values.shape, -1, np.int8)
        likeliest[self.tissue.values] = self.beliefs[self.tissue.values].argmax(-1)
        return likeliest

    def mask(self, name: str) -> Mask:
        chosen: Mask = self.likeliest == self.names.index(name)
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
    box = tissue.occupied().scaled(tissue.mpp / spec.mpp).grown(CONTEXT_PX).aligned(ALIGN_PX)
    # Damage here was met, and listed, when the tissue was found.
    ((_, logits),) = predict(net, slide, [box], [])
    beliefs = np.rint(255 * softmax(logits)).astype(np.uint8)
    corner = box.x // spec.stride_px, box.y // spec.stride_px
    return Raster(beliefs, spec.stride_um, *corner).at(tissue.centres())
