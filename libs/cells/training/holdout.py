"""Keeps part of the annotated tissue from the nets, so that their scores can be calibrated."""

from collections.abc import Sequence

import numpy as np
import shapely

from mucosa.libs.cells.labels import LabelledSlide
from mucosa.libs.slides import Box


def hold_out(
    slides: Sequence[LabelledSlide], share: float, square_um: int, seed: int
) -> tuple[list[LabelledSlide], list[LabelledSlide]]:
    """The same slides twice: annotated where the nets train, and annotated in the rest.

    Squares are dealt in order of patient and cell count, so both parts get their share of each.
    """
    rng = np.random.default_rng(seed)
    squares = [
        (slide.entry.patient, int(box.holds(slide.cells).sum()), rng.random(), index, box)
        for index, slide in enumerate(slides)
        for box in slide.tissue.box.scaled(slide.tissue.mpp).grid(square_um, square_um)
    ]
    held: list[list[Box]] = [[] for _ in slides]
    for turn, (*_, index, box) in enumerate(sorted(squares)):
        if int((turn + 1) * share) > int(turn * share):
            held[index].append(box)
    training, calibration = [], []
    for slide, boxes in zip(slides, held, strict=True):
        area = shapely.union_all(
            [shapely.box(box.x, box.y, box.right, box.bottom) for box in boxes]
        )
        whole = shapely.box(0, 0, *slide.tissue.box.scaled(slide.tissue.mpp)[2:])
        training.append(slide.within(whole - area))
        calibration.append(slide.within(area))
    return training, calibration
