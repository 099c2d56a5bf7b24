import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from mucosa.libs.slides.cover import cover
from mucosa.libs.slides.raster import Raster


@given(arrays(bool, (17, 23)), st.integers(1, 12))
def test_small_boxes_hold_every_pixel(mask, side):
    whole = Raster(mask, 16, 5, 7)
    uncovered = mask.copy()
    for box in cover(whole, side):
        assert max(box.width, box.height) <= side
        uncovered[box.within(whole.box)] = False
    assert not uncovered.any()


def test_a_fragment_on_a_grids_corner_takes_one_box():
    mask = np.zeros((100, 100), bool)
    mask[30:70, 30:70] = True
    assert cover(Raster(mask, 16), 50) == [(30, 30, 40, 40)]
