"""Holds a slide's candidates against its labels."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from mucosa.libs.arrays import Array
from mucosa.libs.cells.labels import LabelledSlide, covers, distances
from mucosa.libs.hca.anatomy import CELL_RADIUS_UM, MUCOSA, MUSCULARIS_MUCOSAE, SUBMUCOSA
from mucosa.libs.hca.findings import Findings, SearchCoverage
from mucosa.libs.metrics import match
from mucosa.libs.slides.raster import Raster
from mucosa.libs.slides.tissue import MASK_MPP

WINDOW_UM = 25
MISSED = -1.0


@dataclass(frozen=True)
class SlideMatches:
    slide: LabelledSlide
    findings: Findings
    # For each candidate: `true`, `false` (neither where nothing is known), and its labels.
    # `background` is clear of every cell, in marked tissue or in a layer that holds none.
    candidates: pd.DataFrame
    # The score of each labelled cell, or `MISSED`.
    cell_scores: Array
    cells_ruled_out: int
    # Of the tissue mask's pixels that have a labelled layer: those that the map has right, and all.
    layer_pixels: tuple[int, int]
    # Negatives are windows of marked tissue away from any labelled point.
    windows: int
    alarmed_window_scores: Array
    area_mm2: float


def match_candidates(slide: LabelledSlide, findings: Findings) -> SlideMatches:
    scores = findings.candidates["score"].to_numpy()
    points = findings.candidates[["x", "y"]].to_numpy() * findings.survey.mpp
    matches = match(points, slide.cells, CELL_RADIUS_UM)
    true = matches >= 0
    false = (
        ~true & covers(slide.marked, points) & (distances(points, slide.uncertain) > CELL_RADIUS_UM)
    )
    mucosa = slide.layers.get(MUCOSA)
    cell_scores = np.full(len(slide.cells), MISSED)
    cell_scores[matches[true]] = scores[true]

    grid = slide.tissue.box.scaled(slide.tissue.mpp / WINDOW_UM)
    window_scores = Raster(np.full((grid.height, grid.width), MISSED), WINDOW_UM)
    columns, rows = (points[false] // WINDOW_UM).astype(int).T
    np.maximum.at(
        window_scores.values,
        (rows.clip(max=grid.height - 1), columns.clip(max=grid.width - 1)),
        scores[false],
    )
    centres = window_scores.centres()
    centres = centres[slide.tissue.at(centres)]
    centres = centres[covers(slide.marked, centres)]
    negatives = window_scores.at(centres[slide.is_false_alarm(centres, CELL_RADIUS_UM)])

    png = findings.survey.ruled_out
    return SlideMatches(
        slide=slide,
        findings=findings,
        candidates=pd.DataFrame(
            {
                "true": true,
                "false": false,
                "background": slide.is_false_alarm(points, CELL_RADIUS_UM),
                "labelled_as": np.append(slide.cell_classes, "")[matches],
                "in_mucosa": covers(mucosa, points) if mucosa else False,
            }
        ),
        cell_scores=cell_scores,
        cells_ruled_out=int(Raster.from_png(png, MASK_MPP).at(slide.cells).sum()) if png else 0,
        layer_pixels=_layer_pixels(slide, findings.survey),
        windows=len(negatives),
        alarmed_window_scores=negatives[negatives > MISSED],
        area_mm2=len(centres) * (WINDOW_UM / 1000) ** 2,
    )


def _layer_pixels(slide: LabelledSlide, survey: SearchCoverage) -> tuple[int, int]:
    """Unless the muscularis mucosae is outlined, it is right wherever the layers beside it are."""
    masks, right, total = survey.layer_masks(), 0, 0
    for name, area in slide.layers.items():
        points = slide.tissue_points(area)
        lumped = name in (MUCOSA, SUBMUCOSA) and MUSCULARIS_MUCOSAE not in slide.layers
        accepted = {name, MUSCULARIS_MUCOSAE} if lumped else {name}
        right += sum(int(masks[each].at(points).sum()) for each in accepted & set(masks))
        total += len(points)
    return right, total
