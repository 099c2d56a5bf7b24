"""Searches one slide in a cascade, in which each level sees less tissue in more detail."""

import functools
from collections.abc import Sequence

import numpy as np
import pandas as pd

from mucosa.libs.arrays import Array, Mask, Points, logit
from mucosa.libs.cells.layers import Layers
from mucosa.libs.cells.peaks import Peaks
from mucosa.libs.cells.region_scan import verify_points
from mucosa.libs.cells.slide_scan import SlideScan, SlideTasks
from mucosa.libs.hca.anatomy import BOWEL, MUCOSA, OTHER, SEROSA, SQUAMOUS
from mucosa.libs.hca.context import neighbour_support
from mucosa.libs.hca.coverage import measure_coverage
from mucosa.libs.hca.findings import Findings
from mucosa.libs.hca.layer_rules import apply_layer_rules
from mucosa.libs.hca.model import PROPOSER, VERIFIER, HcaModel
from mucosa.libs.hca.settings import Level, SearchSettings
from mucosa.libs.parallel import MapFn, thread_map
from mucosa.libs.slides import SlideFile
from mucosa.libs.slides.tiles import Damage

# Two proposals nearer than this are one cell.
SAME_CELL_UM = 9
# Twice as many as a reader is shown are verified, even on a small slide with no good proposal.
MIN_VERIFIED = 72
# The best candidates are also verified in four orientations, which steadies their order.
VERIFIED_ROTATED = 48
CROPS_PER_TASK = 24
OUTSIDE_PLEXUSES = SEROSA, SQUAMOUS, OTHER
# Switching a level off sets these columns of the evidence to zero.
EVIDENCE_OF = {
    "layers": ["in_mucosa", "outside_plexuses"],
    "verification": ["unverified"],
    "context": ["neighbours", "in_mucosa", "outside_plexuses"],
}


def search_slide(
    file: SlideFile,
    model: HcaModel,
    settings: SearchSettings | None = None,
    spread: MapFn = thread_map,
) -> Findings:
    """Searches one slide for ganglion cells, and returns its candidates, best first.

    It raises an error if the slide cannot be searched at all. What was only partly read is listed
    in the findings' `survey.problems`.
    """
    thresholds = model.card.thresholds
    without = settings.without if settings else ()
    scan = SlideScan.start(file, model, spread)

    layers = apply_layer_rules(scan.layers(), scan.tissue.sections)
    dropped = () if "layers" in without else BOWEL.target_free_layers
    ruled_out = layers.surely(dropped, thresholds.surely_layer, thresholds.layer_margin_um)
    searched = layers.tissue.with_values(layers.tissue.values & ~ruled_out)

    proposals = scan.peaks(PROPOSER, searched, thresholds.proposal, SAME_CELL_UM)
    pool = _CandidatePool(scan, model, layers, without, proposals)
    if VERIFIER in model.specs and "verification" not in without:
        pool.verify_best(searched.mm2(searched.values))
        if "second_look" not in without:
            pool.verify_near_confident()
        pool.verify_best_rotated()

    candidates = pool.scored().sort_values(
        "score", ascending=False, kind="stable", ignore_index=True
    )
    return Findings(
        measure_coverage(scan, layers, searched, candidates, thresholds.likely), candidates
    )


class _CandidatePool:
    """Holds a slide's proposals while more and more of them are verified."""

    def __init__(
        self,
        scan: SlideScan,
        model: HcaModel,
        layers: Layers,
        without: Sequence[Level],
        proposals: Peaks,
    ) -> None:
        self._scan = scan
        self._model = model
        self._layers = layers
        self._without = without
        self._proposals = proposals
        self._thresholds = model.card.thresholds
        # The logit of a proposal is NaN until it has been verified.
        self._verifier_logits = np.full(len(proposals), np.nan)
        self._classes = proposals.classes.copy()

    def verify_best(self, searched_mm2: float) -> None:
        """Verifies the promising proposals, as far as the budget for this much tissue reaches."""
        thresholds = self._thresholds
        budget = thresholds.verified_per_slide + thresholds.verified_per_mm2 * searched_mm2
        promising = int(np.count_nonzero(self._proposals.logits >= logit(thresholds.verify)))
        self._verify(self._best(max(MIN_VERIFIED, min(promising, budget))))

    def verify_near_confident(self) -> None:
        """Verifies weaker proposals beside a confident cell, since ganglion cells form groups."""
        is_confident = self._verifier_logits >= logit(self._thresholds.confident)
        confident_logits = np.where(is_confident, np.inf, -np.inf)
        is_near = neighbour_support(self._proposals.points_um, confident_logits) > 0
        is_plausible = self._proposals.logits >= logit(self._thresholds.second_look)
        self._verify(is_near & is_plausible & np.isnan(self._verifier_logits))

    def verify_best_rotated(self) -> None:
        """Gives the best candidates the mean of their logits in four orientations."""
        best = self._best(VERIFIED_ROTATED)
        self._verify(best & np.isnan(self._verifier_logits))
        upright = self._verifier_logits[best]
        self._verify(best, quarter_turns=(1, 2, 3))
        self._verifier_logits[best] = (upright + 3 * self._verifier_logits[best]) / 4

    def scored(self) -> pd.DataFrame:
        """Returns a row for each proposal, with its score and the evidence behind that."""
        candidates = self._evidence()
        switched_off = [name for level in self._without for name in EVIDENCE_OF.get(level, ())]
        candidates[switched_off] = 0.0
        candidates.insert(2, "score", self._model.card.context.scores(candidates))
        return candidates

    def _best(self, count: float) -> Mask:
        # By the proposal net alone, the crypts beside the submucosa would use up the budget.
        ranks = self.scored()["score"].rank(method="first", ascending=False)
        chosen: Mask = ranks.to_numpy() <= count
        return chosen

    def _verify(self, chosen: Mask, quarter_turns: Sequence[int] = (0,)) -> None:
        points_um = self._proposals.points_um
        indices = np.flatnonzero(chosen)
        # Near points share tiles, so they go to one worker.
        x_um, y_um = points_um[indices].T
        indices = indices[np.lexsort((x_um, y_um // 256))]
        size = CROPS_PER_TASK // len(quarter_turns)
        batches = [indices[start : start + size] for start in range(0, len(indices), size)]
        work = functools.partial(_verify_batch, self._scan.tasks, quarter_turns)
        results = self._scan.spread(work, [points_um[batch] for batch in batches])
        for batch, (verified, damage) in zip(batches, results, strict=True):
            self._verifier_logits[batch] = verified.logits
            self._classes[batch] = verified.classes
            self._scan.damage += damage

    def _evidence(self) -> pd.DataFrame:
        layers = self._layers
        points_um = self._proposals.points_um
        proposal = self._proposals.logits
        verification = self._verifier_logits
        is_verified = ~np.isnan(verification)
        mean_logits = np.where(is_verified, (proposal + verification) / 2, proposal)
        x_px, y_px = (points_um / self._scan.mpp).T

        def at_points(values: Array) -> Array:
            return layers.tissue.with_values(values).at(points_um)

        def probability_of(layer: str) -> Array:
            return at_points(layers.probability(layer)) / 255

        return pd.DataFrame(
            {
                "x": x_px,
                "y": y_px,
                "layer": np.array(layers.names)[at_points(layers.likeliest)],
                "type": np.array(self._model.specs[PROPOSER].classes)[self._classes],
                "section": self._scan.tissue.sections.at(points_um).astype(int),
                "proposal": proposal,
                "verification": verification,
                "look": mean_logits,
                "verifier_lead": np.where(is_verified, verification - proposal, 0),
                # The proposal net alone gives higher scores to what is no cell.
                "unverified": (~is_verified).astype(float),
                "neighbours": neighbour_support(points_um, mean_logits),
                "in_mucosa": probability_of(MUCOSA),
                "outside_plexuses": sum(map(probability_of, OUTSIDE_PLEXUSES)),
            }
        )


def _verify_batch(
    tasks: SlideTasks, quarter_turns: Sequence[int], points_um: Points
) -> tuple[Peaks, list[Damage]]:
    return verify_points(tasks.model.fastest_net(VERIFIER), tasks.slide, points_um, quarter_turns)
