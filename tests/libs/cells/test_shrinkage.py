import cv2
import numpy as np

from mucosa.libs.cells.training.shrinkage import Shrinkage

SIDE = 128


def test_the_cell_gets_smaller_and_darker_and_its_neighbours_label_follows():
    pixels = np.full((SIDE, SIDE, 3), 255, np.uint8)
    cv2.circle(pixels, (54, 64), 10, (160, 160, 160), cv2.FILLED)
    cv2.circle(pixels, (90, 64), 4, (0, 0, 255), cv2.FILLED)
    shrinkage = Shrinkage(np.array([-9.5, 0.5]), 40, np.array([0.5, 0.5]), 0.5, 0, 3)
    changed = shrinkage.apply(pixels)
    is_cell, was_cell = (crop[..., 2] < 200 for crop in (changed, pixels))
    assert 0.35 < is_cell.sum() / was_cell.sum() < 0.55
    assert changed[64, 54, 0] < 135
    neighbour = np.argwhere((changed[..., 0] < 100) & (changed[..., 2] > 200)).mean(0)[::-1]
    assert neighbour[0] < 85
    middle = (SIDE - 1) / 2
    np.testing.assert_allclose(shrinkage.source_of(neighbour - middle) + middle, (90, 64), atol=1)
