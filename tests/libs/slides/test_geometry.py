import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mucosa.libs.slides import Box

boxes = st.builds(Box, *[st.integers(-200, 200)] * 2, *[st.integers(1, 150)] * 2)


@given(boxes, st.integers(7, 90))
def test_split_covers_every_pixel_once(box, side):
    counts = np.zeros((box.height, box.width), int)
    for part in box.split(side):
        counts[part.within(box)] += 1
    assert (counts == 1).all()


@given(boxes, st.integers(1, 64))
def test_aligned_is_the_smallest_cover_on_the_grid(box, step):
    aligned = box.aligned(step)
    assert aligned.intersection(box) == box
    assert all(value % step == 0 for value in aligned)
    assert max(box.x - aligned.x, aligned.bottom - box.bottom) < step


@given(boxes, boxes)
def test_overlap_holds_the_points_that_both_hold(first, second):
    points = np.mgrid[-200:350:7, -200:350:7].reshape(2, -1).T
    assert (
        first.intersection(second).contains(points)
        == first.contains(points) & second.contains(points)
    ).all()
