"""Runs a point detector over every position of an area, or looks again at chosen points."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mucosa.libs.arrays import Array, Points
from mucosa.libs.cells.peaks import WINDOW_PX, find_peaks
from mucosa.libs.nets.predict import predict
from mucosa.libs.nets.spec import ALIGN_PX, Net, TransformerSpec
from mucosa.libs.slides import Box, Slide
from mucosa.libs.slides.quality.focus import black_squares, blurred_squares, square_px
from mucosa.libs.slides.raster import Raster
from mucosa.libs.slides.tiles import Damage

HALO_PX = 32
# Two windows see a cell on their border a little differently. Both keep it; `distinct` then
# keeps one.
OVERLAP_PX = 8
LOOK_PX, LOOK_REACH_UM = 6 * ALIGN_PX, 6


@dataclass(frozen=True)
class RegionScan:
    peaks: Array  # as from `find_peaks`
    blurred: list[Box]  # in the net's pixels
    damage: list[Damage]


def scan_region(net: Net, slide: Slide, area: Raster, darkness: Raster, floor: float) -> RegionScan:
    """Every peak above `floor` in `area`, a mask. `darkness` is the overview's, to judge focus by."""
    mpp = net.spec.mpp
    windows = sorted(_windows(area, mpp), key=lambda window: window[2:])
    boxes = [window.grown(HALO_PX) for window in windows]
    found, blurred, damage = [np.empty((0, 4))], list[Box](), list[Damage]()
    results = predict(net, slide, boxes, damage)
    for window, box, (pixels, logits) in zip(windows, boxes, results, strict=True):
        peaks = find_peaks(logits, box, net.spec, floor)
        found.append(peaks[window.grown(OVERLAP_PX).holds(peaks[:, :2] / mpp)])
        seen = pixels[window.within(box)], window, mpp, darkness
        blurred += blurred_squares(*seen)
        damage += [
            Damage(each.scaled(mpp / slide.mpp), "it is black") for each in black_squares(*seen)
        ]
    peaks = np.vstack(found)
    return RegionScan(peaks[area.at(peaks[:, :2])], blurred, damage)


def _windows(area: Raster, mpp: float) -> list[Box]:
    """Covers the area. A window is quartered where that spares more than the halos cost."""

    def cost(windows: list[Box]) -> int:
        return sum(window.grown(HALO_PX).area for window in windows)

    def cover(box: Box, side_px: int) -> list[Box]:
        windows = []
        for window in box.split(side_px):
            needed = area.crop(window.scaled(mpp / area.mpp)).occupied()
            if needed.area:
                # In the steps that focus is judged in, which also leaves few sizes to batch.
                whole = needed.scaled(area.mpp / mpp).overlap(window).aligned(square_px(mpp))
                quarters = cover(window, side_px // 2) if side_px > 2 * square_px(mpp) else [whole]
                windows += min([whole], quarters, key=cost)
        return windows

    return cover(area.box.scaled(area.mpp / mpp), WINDOW_PX)


def verify_points(
    net: Net, slide: Slide, points_um: Points, turns: Sequence[int] = (0,)
) -> tuple[Array, list[Damage]]:
    """For each point, the best logit within `LOOK_REACH_UM` of it and that logit's class.

    The logit is the mean over the crop's `turns`, each a number of quarter turns.
    """
    spec = net.spec
    side = spec.window_px if isinstance(spec, TransformerSpec) else LOOK_PX
    boxes = [Box.around(x, y, side) for x, y in (points_um / spec.mpp).tolist()]
    offsets = (np.arange(spec.stride_px / 2, side, spec.stride_px) - side / 2) * spec.mpp
    near = np.hypot(*np.meshgrid(offsets, offsets)) <= max(LOOK_REACH_UM, spec.stride_um)
    damage: list[Damage] = []
    found = [
        [logits[near].max(0) for _, logits in predict(net, slide, boxes, damage, turn)]
        for turn in turns
    ]
    best = np.reshape(found, (len(turns), len(boxes), len(spec.classes))).mean(0)
    return np.column_stack([best.max(1), best.argmax(1)]), damage
