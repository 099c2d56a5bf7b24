"""Keeps part of the annotated tissue from the nets, so that their scores can be calibrated."""

from collections.abc import Sequence

import numpy as np
import shapely

from mucosa.libs.cells.labels import LabelledSlide
from mucosa.libs.slides import Box


def hold_out(
    slides: Sequence[LabelledSlide], share: float, square_um: int, seed: int
) -> tuple[list[LabelledSlide], list[LabelledSlide]]:
    """Splits the labels by squares, and returns the slides for training and for calibration.

    Both lists hold every slide, annotated only in its own squares. The squares are assigned in
    order of patient and cell count, so that both parts get their share of each.
    """
    rng = np.random.default_rng(seed)
    # The random number breaks ties between squares with as many cells.
    squares = [
        (slide.entry.patient, int(box.contains(slide.cells).sum()), rng.random(), index, box)
        for index, slide in enumerate(slides)
        for box in slide.tissue.box.scaled(slide.tissue.mpp).grid(square_um, square_um)
    ]
    held: list[list[Box]] = [[] for _ in slides]
    for rank, (*_, index, box) in enumerate(sorted(squares)):
        if int((rank + 1) * share) > int(rank * share):
            held[index].append(box)
    training = []
    calibration = []
    for slide, boxes in zip(slides, held, strict=True):
        area = shapely.union_all(
            [shapely.box(box.x, box.y, box.right, box.bottom) for box in boxes]
        )
        whole = shapely.box(0, 0, *slide.tissue.box.scaled(slide.tissue.mpp)[2:])
        training.append(slide.within(whole - area))
        calibration.append(slide.within(area))
    return training, calibration
