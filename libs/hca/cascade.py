"""The search of one slide. Each level sees less tissue in more detail."""

import functools
from collections.abc import Sequence

import numpy as np
import pandas as pd

from mucosa.libs.arrays import Array, Mask, Points, logit
from mucosa.libs.cells.layers import Layers
from mucosa.libs.cells.region_scan import verify_points
from mucosa.libs.cells.slide_scan import SlideScan, SlideTasks
from mucosa.libs.hca.anatomy import BOWEL, MUCOSA, OTHER, SEROSA, SQUAMOUS
from mucosa.libs.hca.context import neighbour_support
from mucosa.libs.hca.coverage import measure_coverage
from mucosa.libs.hca.findings import Findings
from mucosa.libs.hca.layer_rules import apply_layer_rules
from mucosa.libs.hca.model import PROPOSER, VERIFIER, HcaModel
from mucosa.libs.hca.settings import SearchSettings
from mucosa.libs.parallel import MapFn, thread_map
from mucosa.libs.slides import SlideFile
from mucosa.libs.slides.tiles import Damage
from mucosa.libs.slides.tissue import Tissue

SAME_CELL_UM = 9
# Twice what a reader is shown, even on a small slide without a single good proposal.
FEWEST_VERIFIED = 72
# The best candidates are also verified in four orientations, which steadies their order.
VERIFIED_TURNED = 48
LOOKS_PER_TASK = 24
OUTSIDE_PLEXUSES = SEROSA, SQUAMOUS, OTHER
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
    """Raises if the slide cannot be searched at all. What was only partly read is in `problems`."""
    thresholds, without = model.card.thresholds, settings.without if settings else ()
    scan = SlideScan.start(file, model, spread)

    layers = apply_layer_rules(scan.layers(), scan.tissue.sections)
    dropped = () if "layers" in without else BOWEL.target_free_layers
    ruled_out = layers.surely(dropped, thresholds.surely_layer, thresholds.layer_margin_um)
    searched = layers.tissue.like(layers.tissue.values & ~ruled_out)

    peaks = scan.peaks(PROPOSER, searched, thresholds.proposal, SAME_CELL_UM)

    opinions = np.full((len(peaks), 2), np.nan)

    def scored() -> pd.DataFrame:
        candidates = _evidence(peaks, opinions, model, layers, scan.tissue)
        candidates[[name for level in without for name in EVIDENCE_OF.get(level, ())]] = 0.0
        candidates.insert(2, "score", model.card.context.scores(candidates))
        return candidates

    def best(count: float) -> Mask:
        chosen: Mask = scored()["score"].rank(method="first", ascending=False).to_numpy() <= count
        return chosen

    if VERIFIER in model.specs and "verification" not in without:
        verify = functools.partial(_verify, scan, peaks[:, :2], opinions)
        searched_mm2 = searched.mm2(searched.values)
        budget = thresholds.verified_per_slide + thresholds.verified_per_mm2 * searched_mm2
        promising = int(np.count_nonzero(peaks[:, 2] >= logit(thresholds.verify)))
        # Ranked with their context, or the crypts beside the submucosa would use up the budget.
        verify(best(max(FEWEST_VERIFIED, min(promising, budget))))
        if "second_look" not in without:
            confident = np.where(opinions[:, 0] >= logit(thresholds.confident), np.inf, -np.inf)
            near = neighbour_support(peaks[:, :2], confident) > 0
            verify(near & (peaks[:, 2] >= logit(thresholds.second_look)) & np.isnan(opinions[:, 0]))
        turned = best(VERIFIED_TURNED)
        verify(turned & np.isnan(opinions[:, 0]))
        upright = opinions[turned, 0]
        verify(turned, turns=(1, 2, 3))
        opinions[turned, 0] = (upright + 3 * opinions[turned, 0]) / 4

    candidates = scored().sort_values("score", ascending=False, kind="stable", ignore_index=True)
    candidates[["x", "y"]] /= scan.mpp
    return Findings(
        measure_coverage(scan, layers, searched, candidates, thresholds.likely), candidates
    )


def _look(tasks: SlideTasks, turns: Sequence[int], points_um: Points) -> tuple[Array, list[Damage]]:
    return verify_points(tasks.model.fastest_net(VERIFIER), tasks.slide, points_um, turns)


def _verify(
    scan: SlideScan, points: Points, opinions: Array, chosen: Mask, turns: Sequence[int] = (0,)
) -> None:
    """Fills in `opinions` for the chosen points."""
    indices = np.flatnonzero(chosen)
    # Near points share tiles, so they go to one worker.
    indices = indices[np.lexsort((points[indices, 0], points[indices, 1] // 256))]
    size = LOOKS_PER_TASK // len(turns)
    batches = [indices[i : i + size] for i in range(0, len(indices), size)]
    results = scan.spread(
        functools.partial(_look, scan.tasks, turns), [points[batch] for batch in batches]
    )
    for batch, (found, unread) in zip(batches, results, strict=True):
        opinions[batch] = found
        scan.damage += unread


def _evidence(
    peaks: Array, opinions: Array, model: HcaModel, layers: Layers, tissue: Tissue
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
            "verifier_lead": np.where(verified, verification - proposal, 0),
            # Left to itself, the proposal net is the more easily impressed.
            "unverified": ~verified * 1.0,
            "neighbours": neighbour_support(points, look),
            "in_mucosa": at(layers.probability(MUCOSA)) / 255,
            "outside_plexuses": sum(
                at(layers.probability(name)) / 255 for name in OUTSIDE_PLEXUSES
            ),
        }
    )
