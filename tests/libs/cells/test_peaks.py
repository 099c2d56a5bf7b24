import itertools
import math

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mucosa.libs.cells.peaks import distinct, near_pairs

places = st.lists(
    st.tuples(*[st.integers(-60, 60).map(lambda halves: halves / 2)] * 2), max_size=60
)
radii = st.integers(1, 40).map(lambda whole: whole + 0.01)


@given(places, radii)
def test_near_pairs_are_those_that_trying_every_pair_finds(points, radius):
    found = zip(*near_pairs(np.reshape(points, (-1, 2)), radius), strict=True)
    assert sorted(found) == [
        (one, other)
        for one, other in itertools.combinations(range(len(points)), 2)
        if math.dist(points[one], points[other]) < radius
    ]


@given(places, radii)
def test_a_point_is_dropped_only_for_a_better_one_that_was_kept(points, radius):
    kept = distinct(np.reshape(points, (-1, 2)), radius)
    for index, point in enumerate(points):
        better = itertools.compress(points[:index], kept)
        assert kept[index] == all(math.dist(point, other) >= radius for other in better)
