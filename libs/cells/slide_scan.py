"""Runs the steps that every cell search shares: finding tissue, its layers, and peaks."""

import functools
from dataclasses import dataclass, field
from typing import Any

import cv2
import numpy as np

from mucosa.libs.arrays import Mask
from mucosa.libs.bundle import Bundle
from mucosa.libs.cells.layers import Layers, regions_of, segment, segment_parts
from mucosa.libs.cells.peaks import Peaks, distinct
from mucosa.libs.cells.region_scan import RegionScan, scan_region
from mucosa.libs.domain_shift import Appearance, shift_problems
from mucosa.libs.nets.spec import DenseSpec
from mucosa.libs.parallel import MapFn
from mucosa.libs.slides import Box, Slide, SlideFile
from mucosa.libs.slides.raster import Raster, dilate, remove_small_objects
from mucosa.libs.slides.slide import describe_damage
from mucosa.libs.slides.tiles import Damage
from mucosa.libs.slides.tissue import (
    HIDDEN_MESSAGE,
    Tissue,
    appearance_of,
    blank_message,
    describe_fault,
    find_tissue,
)
from mucosa.libs.status import SlideCoverage

SEGMENTER = "segmenter"
# Smaller soft spots are folds, mucus and blood, which sharp scans have too.
MIN_GAP_MM2 = 0.03
HIDDEN_REACH_UM = 64
BLURRED_MESSAGE = "{:.2f} mm² of badly blurred or missing tissue, from x={}, y={}; scan it again"


@dataclass(frozen=True)
class SlideTasks:
    """Holds the steps on one slide that may run on another worker.

    Only coordinates and small maps travel with them.
    """

    file: SlideFile
    model: Bundle[Any, DenseSpec]

    @property
    def slide(self) -> Slide:
        """Opens the slide, with enough reading threads to keep the net busy."""
        # One thread reads fast enough for a net on a CPU. A GPU needs several.
        return self.file.open(threads=1 if self.model.device == "cpu" else 4)

    def survey(self, _: None) -> tuple[Tissue, Appearance, float, tuple[int, int]]:
        """Returns the tissue, its appearance, and the pixel size and origin of the slide.

        The unused argument lets a `MapFn` run this on a worker.
        """
        slide = self.slide
        slide.require_cell_detail()
        tissue = find_tissue(slide)
        return tissue, appearance_of(tissue), slide.mpp, slide.pyramid.origin

    def segment(self, parts: list[Box]) -> list[Raster]:
        """Returns the segmenter's weighted probabilities for these parts of the tissue mask."""
        return segment_parts(self.model.net(SEGMENTER), self.slide, parts)

    def scan_region(self, net: str, floor: float, maps: tuple[Raster, Raster]) -> RegionScan:
        """Runs the named detector over one region, whose `maps` are its mask and its darkness."""
        return scan_region(self.model.fastest_net(net), self.slide, *maps, floor)


@dataclass
class SlideScan:
    """Runs one slide's steps through `spread`, and records what could not be searched."""

    tasks: SlideTasks
    spread: MapFn
    tissue: Tissue
    appearance: Appearance
    mpp: float
    origin: tuple[int, int]
    damage: list[Damage]
    _blurred: list[Box] = field(default_factory=list)

    @classmethod
    def start(cls, file: SlideFile, model: Bundle[Any, DenseSpec], spread: MapFn) -> "SlideScan":
        """Finds the slide's tissue, and returns a scan that is ready for the other steps."""
        ((tissue, appearance, mpp, origin),) = spread(SlideTasks(file, model).survey, [None])
        tasks = SlideTasks(tissue.file, model)
        return cls(tasks, spread, tissue, appearance, mpp, origin, list(tissue.damage))

    @property
    def name(self) -> str:
        """Returns the name of the slide's file."""
        return self.tasks.file.path.name

    def layers(self) -> Layers:
        """Segments all of the tissue into layers."""
        mask = self.tissue.sections.with_values(self.tissue.sections.values > 0)
        return segment(self.tasks.model.specs[SEGMENTER], mask, self.tasks.segment, self.spread)

    def peaks(self, net: str, area: Raster, floor: float, apart_um: float) -> Peaks:
        """Returns the named net's peaks in `area` whose probability reaches `floor`, best first.

        Peaks nearer than `apart_um` are one cell. Any damage and blur is recorded for `gaps`.
        """
        regions = [(area.crop(box), self.tissue.darkness.crop(box)) for box in regions_of(area)]
        scans = self.spread(functools.partial(self.tasks.scan_region, net, floor), regions)
        for scan in scans:
            self.damage += scan.damage
            scale = self.tasks.model.specs[net].mpp / area.mpp
            self._blurred += [box.scaled(scale) for box in scan.blurred]
        peaks = Peaks.concatenate([scan.peaks for scan in scans])
        peaks = peaks[np.argsort(-peaks.logits, kind="stable")]
        return peaks[distinct(peaks.points_um, apart_um)]

    def gaps(self, wanted: Raster, covered: Mask) -> tuple[Mask, SlideCoverage]:
        """Returns a mask of what could not be searched, and the slide's coverage.

        Unreadable parts count anywhere. Parts that are blurred, or that `covered` marks as hidden,
        count only where tissue is `wanted`.
        """
        unreadable = self._mask(
            [damage.box.scaled(self.mpp / wanted.mpp) for damage in self.damage]
        )
        hidden = covered & ~unreadable
        # What hides tissue may lie just beyond the part of it that shows.
        hidden &= dilate(wanted.values, HIDDEN_REACH_UM / wanted.mpp)
        blurred = self._mask(self._blurred) & wanted.values & ~unreadable & ~hidden
        problems = [describe_damage(self.name, self.damage)] if self.damage else []
        for mask, message in ((hidden, HIDDEN_MESSAGE), (blurred, BLURRED_MESSAGE)):
            mask[:] = remove_small_objects(mask, MIN_GAP_MM2 / wanted.pixel_mm2)
            if mask.any():
                problems.append(
                    describe_fault(self.name, wanted.with_values(mask), self.mpp, message)
                )
        shifts = shift_problems(self.name, self.appearance, self.tasks.model.card.trained_on.limits)
        blank = not self.tissue.area_mm2 and not self.damage
        return unreadable | hidden | blurred, SlideCoverage(
            blank=blank,
            unfamiliar=bool(shifts),
            problems=[blank_message(self.name)] if blank else problems + shifts,
            retry=bool(self.damage),
        )

    def _mask(self, boxes: list[Box]) -> Mask:
        mask = np.zeros(self.tissue.sections.values.shape, np.uint8)
        for box in boxes:
            cv2.rectangle(mask, box, 1, cv2.FILLED)
        return mask.view(bool)
