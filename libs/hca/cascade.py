"""The search of one slide. Each level sees less tissue in more detail."""

import functools
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mucosa.libs.arrays import Array, Mask, Points
from mucosa.libs.cells.layers import Layers, regions_of, segment, segment_region
from mucosa.libs.cells.peaks import distinct, logit
from mucosa.libs.cells.scan import Scan, look_at, scan
from mucosa.libs.hca.anatomy import BOWEL, MUCOSA, SEROSA
from mucosa.libs.hca.context import neighbour_support
from mucosa.libs.hca.coverage import Coverage
from mucosa.libs.hca.findings import Findings
from mucosa.libs.hca.model import PROPOSER, SEGMENTER, VERIFIER, Model
from mucosa.libs.hca.settings import SearchSettings
from mucosa.libs.hca.wall import settle_loose_tissue
from mucosa.libs.parallel import Spread, in_turn
from mucosa.libs.slides import Slide, SlideFile
from mucosa.libs.slides.raster import Raster
from mucosa.libs.slides.tiles import Damage
from mucosa.libs.slides.tissue import Tissue, find_tissue

SAME_CELL_UM = 12
# A slide without a single good proposal still shows its reader the best that it has.
FEWEST_VERIFIED = 36
LOOKS_PER_TASK = 32
LOOK_REACH_UM = 6


@dataclass(frozen=True)
class _Tasks:
    """The work that may run elsewhere. Only coordinates and small maps travel with it."""

    file: SlideFile
    model: Model

    @property
    def slide(self) -> Slide:
        # One CPU keeps one net fed. A GPU needs several.
        return self.file.open(threads=1 if self.model.device == "cpu" else 4)

    def survey(self, _: None) -> tuple[Tissue, float, tuple[int, int]]:
        slide = self.slide
        slide.require_cell_detail()
        return find_tissue(slide), slide.mpp, slide.pyramid.origin

    def segment(self, tissue: Raster) -> Array:
        return segment_region(self.model.net(SEGMENTER), self.slide, tissue)

    def propose(self, maps: tuple[Raster, Raster]) -> Scan:
        return scan(
            self.model.net(PROPOSER), self.slide, *maps, self.model.card.thresholds.proposal
        )

    def verify(self, points_um: Points) -> tuple[Array, list[Damage]]:
        return look_at(self.model.net(VERIFIER), self.slide, points_um, LOOK_REACH_UM)


def search_slide(
    file: SlideFile, model: Model, settings: SearchSettings | None = None, spread: Spread = in_turn
) -> Findings:
    """Raises if the slide cannot be searched at all. What was only partly read is in `problems`."""
    tasks, thresholds = _Tasks(file, model), model.card.thresholds
    without = settings.without if settings else ()

    ((tissue, mpp, origin),) = spread(tasks.survey, [None])

    mask = tissue.sections.like(tissue.sections.values > 0)
    layers = segment(model.specs[SEGMENTER].classes, mask, tasks.segment, spread)
    layers = settle_loose_tissue(layers, tissue.sections)
    dropped = () if "layers" in without else BOWEL.target_free_layers
    ruled_out = layers.surely(dropped, thresholds.surely_layer, thresholds.layer_margin_um)
    searched = mask.like(mask.values & ~ruled_out)

    regions = [(searched.crop(box), tissue.shade.crop(box)) for box in regions_of(searched)]
    scans = spread(tasks.propose, regions)
    peaks = np.vstack([np.empty((0, 4)), *(each.peaks for each in scans)])
    peaks = peaks[np.argsort(-peaks[:, 2], kind="stable")]
    peaks = peaks[distinct(peaks[:, :2], SAME_CELL_UM)]

    coverage = Coverage(file.path.name, mpp, origin, tissue, layers, searched)
    for each in scans:
        coverage.damage += each.damage
        coverage.note_blur(each.blurred, model.specs[PROPOSER].mpp)

    opinions = np.full((len(peaks), 2), np.nan)
    if VERIFIER in model.specs and "verification" not in without:
        verify = functools.partial(_verify, tasks, spread, peaks[:, :2], opinions, coverage.damage)
        budget = thresholds.verified_per_mm2 * searched.values.sum() * searched.pixel_mm2
        promising = np.count_nonzero(peaks[:, 2] >= logit(thresholds.verify))
        verify(np.arange(len(peaks)) < max(FEWEST_VERIFIED, min(promising, budget)))
        if "second_look" not in without:
            confident = np.where(opinions[:, 0] >= logit(thresholds.confident), np.inf, -np.inf)
            verify((neighbour_support(peaks[:, :2], confident) > 0) & np.isnan(opinions[:, 0]))

    candidates = _evidence(peaks, opinions, model, layers, tissue)
    if "context" in without:
        candidates[["neighbours", "in_mucosa", "in_serosa", "depth"]] = 0.0
    if "layers" in without:
        candidates[["in_mucosa", "in_serosa", "depth"]] = 0.0
    candidates.insert(2, "score", model.card.context.scores(candidates))
    candidates[["x", "y"]] /= mpp
    candidates = candidates.sort_values("score", ascending=False, kind="stable", ignore_index=True)
    return Findings(coverage.survey(candidates, thresholds.likely), candidates)


def _verify(
    tasks: _Tasks,
    spread: Spread,
    points: Points,
    opinions: Array,
    damage: list[Damage],
    chosen: Mask,
) -> None:
    """Fills in `opinions` for the chosen points."""
    indices = np.flatnonzero(chosen)
    # Near points share tiles, so they go to one worker.
    indices = indices[np.lexsort((points[indices, 0], points[indices, 1] // 256))]
    batches = [indices[i : i + LOOKS_PER_TASK] for i in range(0, len(indices), LOOKS_PER_TASK)]
    results = spread(tasks.verify, [points[batch] for batch in batches])
    for batch, (found, unread) in zip(batches, results, strict=True):
        opinions[batch] = found
        damage += unread


def _evidence(
    peaks: Array, opinions: Array, model: Model, layers: Layers, tissue: Tissue
) -> pd.DataFrame:
    points, proposal, verification = peaks[:, :2], peaks[:, 2], opinions[:, 0]
    verified = ~np.isnan(verification)
    look = np.where(verified, (proposal + verification) / 2, proposal)
    kinds = np.where(verified, opinions[:, 1], peaks[:, 3]).astype(int)

    def at(values: Array) -> Array:
        return layers.tissue.like(values).at(points)

    return pd.DataFrame(
        {
            "x": points[:, 0],
            "y": points[:, 1],
            "layer": np.array(layers.names)[at(layers.likeliest)],
            "type": np.array(model.specs[PROPOSER].classes)[kinds],
            "section": tissue.sections.at(points).astype(int),
            "proposal": proposal,
            "verification": verification,
            "look": look,
            "neighbours": neighbour_support(points, look),
            "in_mucosa": at(layers.belief(MUCOSA)) / 255,
            "in_serosa": at(layers.belief(SEROSA)) / 255,
            "depth": layers.depth_um().at(points).astype(float),
        }
    )
