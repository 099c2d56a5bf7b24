"""Accounts for every part of a slide: searched, ruled out, unreadable or blurred."""

from dataclasses import dataclass, field

import cv2
import numpy as np
import pandas as pd

from mucosa.libs.arrays import Mask
from mucosa.libs.cells.layers import Layers
from mucosa.libs.hca.anatomy import SUBMUCOSA
from mucosa.libs.hca.findings import Funnel, Survey
from mucosa.libs.hca.pictures import layer_map
from mucosa.libs.hca.specimen import SHORTLIST
from mucosa.libs.reports.pictures import jpeg
from mucosa.libs.slides import Box
from mucosa.libs.slides.raster import Raster, dilate, without_specks
from mucosa.libs.slides.sections import sections_of
from mucosa.libs.slides.slide import describe_damage
from mucosa.libs.slides.tiles import Damage
from mucosa.libs.slides.tissue import Tissue, blank_message

# Smaller soft spots are folds, mucus and blood, which sharp scans have too.
SMALLEST_BLUR_MM2 = 0.03
THINNEST_SUBMUCOSA_UM = 160


@dataclass
class Coverage:
    name: str
    mpp: float
    origin: tuple[int, int]
    tissue: Tissue
    layers: Layers
    searchable: Raster
    damage: list[Damage] = field(default_factory=list)
    _blurred: list[Box] = field(default_factory=list)

    def note_blur(self, boxes: list[Box], mpp: float) -> None:
        self._blurred += [box.scaled(mpp / self.searchable.mpp) for box in boxes]

    def survey(self, candidates: pd.DataFrame, likely: float) -> Survey:
        grid, tissue = self.searchable, self.tissue
        damage = [*tissue.damage, *self.damage]
        unreadable = self._mask([each.box.scaled(self.mpp / grid.mpp) for each in damage])
        blurred = self._mask(self._blurred) & grid.values & ~unreadable
        blurred = without_specks(blurred, SMALLEST_BLUR_MM2 / grid.pixel_mm2)
        unsearched = unreadable | blurred
        searched = grid.values & ~unsearched
        # Gaps between villi and the rim of the tissue pass for loose stroma; they are thin.
        radius_px = THINNEST_SUBMUCOSA_UM / 2 / grid.mpp
        thick = dilate(~dilate(~self.layers.mask(SUBMUCOSA), radius_px), radius_px)
        submucosa = np.bincount(tissue.sections.values[thick & searched])
        blank = not tissue.area_mm2 and not damage

        problems = [describe_damage(self.name, damage)] if damage else []
        if blurred.any():
            y, x = (np.argwhere(blurred)[0] * grid.mpp / self.mpp).astype(int)
            problems.append(
                f"{self.name} has {self._mm2(blurred):.2f} mm² of badly blurred or missing tissue, "
                f"from x={x}, y={y}; scan it again"
            )
        if blank:
            problems.append(blank_message(self.name))

        def positions(mm2: float) -> int:
            return min(round(mm2 * 1e6 / self.mpp**2), tissue.slide_px)

        return Survey(
            problems=problems,
            blank=blank,
            retry=bool(damage),
            mpp=self.mpp,
            origin=self.origin,
            searched_mm2={
                name: self._mm2(searched & self.layers.mask(name)) for name in self.layers.names
            },
            unsearched_mm2=self._mm2(unsearched),
            submucosa_mm2=int(submucosa.max(initial=0)) * grid.pixel_mm2,
            funnel=Funnel(
                positions=tissue.slide_px,
                in_tissue=positions(tissue.area_mm2),
                in_searched_layers=positions(self._mm2(searched)),
                proposed=len(candidates),
                verified=int(candidates["verification"].count()),
                likely=int((candidates["score"] >= likely).sum()),
            ),
            sections=sections_of(tissue, set(candidates["section"][:SHORTLIST])),
            preview=jpeg(tissue.preview),
            preview_mpp=grid.mpp * grid.box.width / tissue.preview.shape[1],
            layer_map=jpeg(layer_map(tissue.preview, self.layers, grid.values, unsearched)),
            ruled_out=grid.like(self.layers.tissue.values & ~grid.values).png(),
        )

    def _mm2(self, mask: Mask) -> float:
        return int(np.count_nonzero(mask)) * self.searchable.pixel_mm2

    def _mask(self, boxes: list[Box]) -> Mask:
        mask = np.zeros(self.searchable.values.shape, np.uint8)
        for box in boxes:
            cv2.rectangle(mask, box, 1, cv2.FILLED)
        return mask.view(bool)
