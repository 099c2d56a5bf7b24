import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mucosa.libs.slides import Box
from mucosa.libs.slides.pyramid import DamageError, Level
from mucosa.libs.slides.tiles import TileGrid

PIXELS = np.random.default_rng(0).integers(0, 255, (70, 90, 3), np.uint8)
boxes = st.builds(Box, *[st.integers(-40, 100)] * 2, *[st.integers(1, 120)] * 2)


@given(boxes, st.integers(5, 100), st.integers(5, 100), st.integers(1, 3), st.booleans())
def test_any_box_of_any_tiling_is_the_picture_on_white(box, width, height, threads, is_damaged):
    def decode(column, row, _):
        if (column, row) != (0, 0):
            return PIXELS[row * height :, column * width :][:height, :width]
        if is_damaged:
            raise DamageError
        return None  # glass that the scanner left out

    grid = TileGrid(object(), Level(90, 70, 1, width, height, decode), 1, threads)
    expected = np.pad(PIXELS, ((200, 200), (200, 200), (0, 0)), constant_values=255)
    lost = Box(0, 0, min(width, 90), min(height, 70))
    whole = Box(-200, -200, 490, 470)
    expected[lost.within(whole)] = 255
    pixels, damage = grid.assemble(box)
    np.testing.assert_array_equal(pixels, expected[box.within(whole)])
    is_reported = is_damaged and lost.intersection(box).area > 0
    assert [tile.box for tile in damage] == ([lost] if is_reported else [])
