"""Matches a slide's candidates to its labels."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from mucosa.libs.arrays import Array
from mucosa.libs.cells.labels import LabelledSlide, covers
from mucosa.libs.cells.matching import match_points
from mucosa.libs.hca.anatomy import CELL_RADIUS_UM, MUCOSA, MUSCULARIS_MUCOSAE, SUBMUCOSA
from mucosa.libs.hca.findings import Findings, SearchCoverage
from mucosa.libs.slides.raster import Raster
from mucosa.libs.slides.tissue import MASK_MPP

# Specificity is counted in square windows of this side.
WINDOW_UM = 25
# This is the score of a cell or a window that has no candidate.
MISSED = -1.0


@dataclass(frozen=True)
class SlideMatches:
    """Holds how one slide's findings agree with its labels."""

    slide: LabelledSlide
    # The maps are left out, since an evaluation holds every slide's matches in memory at once.
    findings: Findings
    # Each candidate has a row that says whether it is `true` or `false` (neither where nothing is
    # known), and how its place is labelled. `background` means that it is clear of every cell, in
    # marked tissue or in a layer that holds none.
    candidates: pd.DataFrame
    # Each labelled cell has the score of its candidate, or `MISSED`.
    cell_scores: Array
    cells_ruled_out: int
    # These count the mask's pixels that have a labelled layer, and those that the map has right.
    labelled_layer_px: int
    correct_layer_px: int
    # The negatives are windows of marked tissue away from any labelled point.
    negative_windows: int
    # Each negative window that holds a false candidate has its best score here.
    alarmed_window_scores: Array
    area_mm2: float


def match_candidates(slide: LabelledSlide, findings: Findings) -> SlideMatches:
    """Finds which candidates are labelled cells, and scores every cell and negative window."""
    survey = findings.survey
    scores = findings.candidates["score"].to_numpy()
    points_um = findings.candidates[["x", "y"]].to_numpy() * survey.mpp
    matches = match_points(slide, points_um, CELL_RADIUS_UM)
    cell_scores = np.full(len(slide.cells), MISSED)
    cell_scores[matches.cell_indices[matches.is_true]] = scores[matches.is_true]

    grid = slide.tissue.box.scaled(slide.tissue.mpp / WINDOW_UM)
    window_scores = Raster(np.full((grid.height, grid.width), MISSED), WINDOW_UM)
    columns, rows = (points_um[matches.is_false] // WINDOW_UM).astype(int).T
    np.maximum.at(
        window_scores.values,
        (rows.clip(max=grid.height - 1), columns.clip(max=grid.width - 1)),
        scores[matches.is_false],
    )
    centres_um = window_scores.centres()
    centres_um = centres_um[slide.tissue.at(centres_um)]
    centres_um = centres_um[covers(slide.marked, centres_um)]
    negative_scores = window_scores.at(centres_um[slide.is_false_alarm(centres_um, CELL_RADIUS_UM)])

    maps = survey.maps
    mucosa = slide.layers.get(MUCOSA)
    correct_layer_px, labelled_layer_px = _count_layer_pixels(slide, survey)
    return SlideMatches(
        slide=slide,
        findings=replace(findings, survey=survey.model_copy(update={"maps": None})),
        candidates=pd.DataFrame(
            {
                "true": matches.is_true,
                "false": matches.is_false,
                "background": slide.is_false_alarm(points_um, CELL_RADIUS_UM),
                # A candidate that found no cell has the index -1, and so gets the empty name.
                "labelled_as": np.append(slide.cell_classes, "")[matches.cell_indices],
                "in_mucosa": covers(mucosa, points_um) if mucosa else False,
            }
        ),
        cell_scores=cell_scores,
        cells_ruled_out=int(Raster(maps.ruled_out, MASK_MPP).at(slide.cells).sum()) if maps else 0,
        labelled_layer_px=labelled_layer_px,
        correct_layer_px=correct_layer_px,
        negative_windows=len(negative_scores),
        alarmed_window_scores=negative_scores[negative_scores > MISSED],
        area_mm2=len(centres_um) * (WINDOW_UM / 1000) ** 2,
    )


def _count_layer_pixels(slide: LabelledSlide, survey: SearchCoverage) -> tuple[int, int]:
    """Returns how many pixels with a labelled layer the map has right, and how many there are.

    Unless the muscularis mucosae is outlined, it counts as right in the layers beside it.
    """
    masks = survey.maps.layer_masks() if survey.maps else {}
    correct = total = 0
    for name, area in slide.layers.items():
        points_um = slide.tissue_points_um(area)
        accepted = {name}
        if name in (MUCOSA, SUBMUCOSA) and MUSCULARIS_MUCOSAE not in slide.layers:
            accepted.add(MUSCULARIS_MUCOSAE)
        correct += sum(int(masks[layer].at(points_um).sum()) for layer in accepted & set(masks))
        total += len(points_um)
    return correct, total
