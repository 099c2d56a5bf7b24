"""Lays a grid of patches over an image, and reads them at the size that the net takes."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import cv2
import numpy as np
from PIL import Image

from mucosa.libs.arrays import Array, Mask, Rgb
from mucosa.libs.domain_shift import Appearance
from mucosa.libs.eoe.settings import Strategy
from mucosa.libs.errors import InputError
from mucosa.libs.reports.pictures import fit_within, jpeg
from mucosa.libs.slides import Box, SlideFile
from mucosa.libs.slides.quality.appearance import measure_appearance
from mucosa.libs.slides.slide import describe_damage
from mucosa.libs.slides.tissue import (
    describe_hidden,
    find_stain,
    find_tissue,
    with_nominal_mpp,
)

# Tissue is measured on an overview that gives a patch, and the image, at least this many pixels.
OVERVIEW_PATCH_PX = 14
OVERVIEW_PX = 512
MIN_TISSUE_OF_WHOLE_IMAGE = 0.01
# Larger images are reduced through their pyramid first, and bicubically only for the last step.
MAX_PHOTOGRAPH_PX = 64_000_000
PREVIEW_PX = 560
# Without a scale, the appearance is measured as if a patch were this wide.
MEASURED_PX = 448


@dataclass(frozen=True)
class Patches:
    """Locates square patches in an image that is resized from `size` to `scaled_size`."""

    file: SlideFile
    size: tuple[int, int]
    scaled_size: tuple[int, int]
    side_px: int
    corners: Array  # (n, 2): x, y
    appearance: Appearance = field(default_factory=dict)
    # This message says where something lies over the tissue, if anything does.
    hidden: str = ""

    def __len__(self) -> int:
        return len(self.corners)

    @property
    def downsample(self) -> Array:
        """Returns the level-0 pixels per pixel of a patch, in x and in y."""
        return np.array(
            [full / scaled for full, scaled in zip(self.size, self.scaled_size, strict=True)]
        )

    @property
    def boxes(self) -> Array:
        """Returns the x, y, width and height of each patch, in level-0 pixels."""
        sides = np.full_like(self.corners, self.side_px)
        boxes: Array = np.hstack([self.corners, sides]) * np.tile(self.downsample, 2)
        return boxes.round().astype(int)

    @property
    def region(self) -> Box:
        """Returns the box that covers all the patches, in the resized image."""
        return Box.covering(*self.corners.min(0), *self.corners.max(0) + self.side_px)

    def only(self, index: int) -> "Patches":
        """Returns a copy that holds just the patch at this index."""
        return replace(self, corners=self.corners[[index]])

    def parts(self, side_px: int) -> list["Patches"]:
        """Groups the patches by squares of this side, so that each group takes one read."""
        columns, rows = (self.corners // side_px).T
        squares = rows * (columns.max(initial=0) + 1) + columns
        order = np.argsort(squares, kind="stable")
        _, firsts = np.unique(squares[order], return_index=True)
        groups = np.split(self.corners[order], firsts)[1:]
        return [replace(self, corners=corners) for corners in groups]

    def pictures(self) -> Iterator[Rgb]:
        """Yields the pixels of each patch, as views of one resampled region."""
        region = self.region
        side = self.side_px
        pixels = self.read(region)
        for x, y in (self.corners - (region.x, region.y)).tolist():
            yield pixels[y : y + side, x : x + side]

    def read(self, region: Box) -> Rgb:
        """Returns the pixels of a region of the resized image, and raises if any are damaged."""
        slide = self.file.open()
        if self.size == self.scaled_size:
            return slide.read(region)
        is_slide = math.prod(self.size) > MAX_PHOTOGRAPH_PX
        coarse = _power_of_two(self.downsample.min() / 2) if is_slide else 1
        step = np.tile(self.downsample / coarse, 2)
        inside = region.intersection(Box(0, 0, *self.scaled_size))
        whole = slide.bounds().scaled(1 / coarse)
        edges = np.array([inside.x, inside.y, inside.right, inside.bottom]) * step
        edges = np.minimum(edges, np.tile((whole.width, whole.height), 2))
        source = Box.covering(*edges).grown(math.ceil(2 * step.max()) + 2).intersection(whole)
        pixels, damage = slide.read_downsampled(source, coarse)
        if damage:
            raise InputError(describe_damage(slide.name, damage))
        crop = tuple(edges - np.tile((source.x, source.y), 2))
        scaled = Image.fromarray(pixels).resize(
            (inside.width, inside.height), Image.Resampling.BICUBIC, crop
        )
        # An image smaller than a patch is padded with white, like glass.
        canvas = np.full((region.height, region.width, 3), 255, np.uint8)
        canvas[inside.within(region)] = np.asarray(scaled)
        return canvas


def tile_grid(strategy: Strategy, file: SlideFile) -> tuple[Patches, bytes]:
    """Returns the patches that hold enough tissue, and a JPEG preview of the image."""
    scaled = with_nominal_mpp(file.open())
    tissue = find_tissue(scaled)
    if strategy.white_balance:
        file = replace(file, gains=tissue.file.gains)
    slide = file.open()
    side = strategy.input_px
    size = slide.width, slide.height
    patch_px = strategy.patch_um / slide.mpp if strategy.patch_um else strategy.patch_px
    if strategy.patch_um and patch_px and patch_px < side / 4:
        raise InputError(
            f"{slide.name} is too coarse for this model: {slide.mpp:.3g} µm/px, where it sees "
            f"{strategy.patch_um / side:.3g}; if that size is wrong, give an mpp column"
        )
    width, height = (max(1, round(px * side / patch_px)) if patch_px else side for px in size)
    stride = round(side * strategy.stride)
    xs, ys = patch_starts(width, side, stride), patch_starts(height, side, stride)
    corners = np.stack(np.meshgrid(xs, ys), -1)
    patches = Patches(file, size, (width, height), side, corners.reshape(-1, 2))

    coarse = _power_of_two(min((patch_px or math.inf) / OVERVIEW_PATCH_PX, max(size) / OVERVIEW_PX))
    overview, damage = slide.read_downsampled(slide.bounds().scaled(1 / coarse), coarse)
    if damage := damage or tissue.damage:
        raise InputError(describe_damage(slide.name, damage))
    stained, preview = find_stain(overview, slide.name)
    min_tissue = MIN_TISSUE_OF_WHOLE_IMAGE if strategy.is_whole else strategy.min_tissue
    kept = _mask_shares(stained, patches.boxes / coarse) > min_tissue
    preview = fit_within(preview, PREVIEW_PX, PREVIEW_PX)
    step = None if strategy.patch_um else (patch_px or math.sqrt(math.prod(size))) / MEASURED_PX
    found = replace(
        patches,
        corners=patches.corners[kept],
        appearance=measure_appearance(slide, stained, coarse, step),
        hidden=describe_hidden(tissue, scaled),
    )
    return found, jpeg(preview)


def patch_starts(length: int, side: int, stride: int) -> Array:
    """Returns where patches start along one axis.

    The last patch ends at the image's edge, so that all of the image is covered.
    """
    last = max(0, length - side)
    return np.append(np.arange(0, last, stride), last)


def _mask_shares(mask: Mask, boxes: Array) -> Array:
    """Returns the share of each box that the mask fills. Beyond the image, it fills nothing."""
    sums = cv2.integral(mask.view(np.uint8))
    limits = np.array(mask.shape[::-1])
    corners, sides = np.hsplit(boxes, 2)
    first = np.minimum(np.rint(corners).astype(int), limits - 1)
    last = np.clip(np.rint(corners + sides).astype(int), first + 1, limits)
    left, top = first.T
    right, bottom = last.T
    inside = sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left]
    shares: Array = inside / np.maximum((last - first).prod(1), sides.prod(1))
    return shares


def _power_of_two(at_most: float) -> int:
    return 1 << max(0, math.floor(math.log2(at_most)))
