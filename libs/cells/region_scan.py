"""Runs a point detector over every position of an area, or rescores chosen points."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mucosa.libs.arrays import Points
from mucosa.libs.cells.peaks import Peaks, find_peaks
from mucosa.libs.nets.predict import predict
from mucosa.libs.nets.spec import ALIGN_PX, Net, TransformerSpec
from mucosa.libs.slides import Box, Slide
from mucosa.libs.slides.quality.focus import black_squares, blurred_squares, square_px
from mucosa.libs.slides.raster import Raster
from mucosa.libs.slides.tiles import Damage

WINDOW_PX = 512
# This margin is read around each window, as context for the net.
HALO_PX = 32
# Two windows see a cell on their border a little differently. Both keep it; `distinct` then
# keeps one.
OVERLAP_PX = 8
VERIFY_CROP_PX = 6 * ALIGN_PX
VERIFY_RADIUS_UM = 6


@dataclass(frozen=True)
class RegionScan:
    """Holds a region's peaks, and the parts of it that were blurred or could not be read."""

    peaks: Peaks
    blurred: list[Box]  # in the net's pixels
    damage: list[Damage]


def scan_region(net: Net, slide: Slide, area: Raster, darkness: Raster, floor: float) -> RegionScan:
    """Finds every peak in the mask `area` whose probability reaches `floor`.

    `darkness` is that of the slide's overview, and is used to judge focus.
    """
    mpp = net.spec.mpp
    windows = sorted(_windows(area, mpp), key=lambda window: (window.width, window.height))
    boxes = [window.grown(HALO_PX) for window in windows]
    found: list[Peaks] = []
    blurred: list[Box] = []
    damage: list[Damage] = []
    results = predict(net, slide, boxes, damage)
    for window, box, (pixels, logits) in zip(windows, boxes, results, strict=True):
        peaks = find_peaks(logits, box, net.spec, floor)
        found.append(peaks[window.grown(OVERLAP_PX).contains(peaks.points_um / mpp)])
        window_pixels = pixels[window.within(box)]
        blurred += blurred_squares(window_pixels, window, mpp, darkness)
        black = black_squares(window_pixels, window, mpp, darkness)
        damage += [Damage(square.scaled(mpp / slide.mpp), "it is black") for square in black]
    peaks = Peaks.concatenate(found)
    return RegionScan(peaks[area.at(peaks.points_um)], blurred, damage)


def _windows(area: Raster, mpp: float) -> list[Box]:
    """Covers the area with windows.

    A window is quartered where that saves more pixels than the extra halos cost.
    """

    def cost(windows: list[Box]) -> int:
        return sum(window.grown(HALO_PX).area for window in windows)

    def cover(box: Box, side_px: int) -> list[Box]:
        windows = []
        for window in box.split(side_px):
            needed = area.crop(window.scaled(mpp / area.mpp)).bounding_box()
            if needed.area:
                # Aligning to the squares in which focus is judged also leaves few sizes to batch.
                whole = needed.scaled(area.mpp / mpp).intersection(window).aligned(square_px(mpp))
                quarters = cover(window, side_px // 2) if side_px > 2 * square_px(mpp) else [whole]
                windows += min([whole], quarters, key=cost)
        return windows

    return cover(area.box.scaled(area.mpp / mpp), WINDOW_PX)


def verify_points(
    net: Net, slide: Slide, points_um: Points, quarter_turns: Sequence[int] = (0,)
) -> tuple[Peaks, list[Damage]]:
    """Rescores each point with the best logit within `VERIFY_RADIUS_UM` of it.

    The logits are averaged over the crop's rotations, which `quarter_turns` lists. Any damage in
    the crops is returned too.
    """
    spec = net.spec
    side_px = spec.window_px if isinstance(spec, TransformerSpec) else VERIFY_CROP_PX
    boxes = [Box.around(x, y, side_px) for x, y in (points_um / spec.mpp).tolist()]
    offsets_um = (np.arange(spec.stride_px / 2, side_px, spec.stride_px) - side_px / 2) * spec.mpp
    near = np.hypot(*np.meshgrid(offsets_um, offsets_um)) <= max(VERIFY_RADIUS_UM, spec.stride_um)
    damage: list[Damage] = []
    by_rotation = [
        [logits[near].max(0) for _, logits in predict(net, slide, boxes, damage, turns)]
        for turns in quarter_turns
    ]
    best = np.reshape(by_rotation, (len(quarter_turns), len(boxes), len(spec.classes))).mean(0)
    return Peaks.of(points_um, best), damage
