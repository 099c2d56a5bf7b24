import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mucosa.libs.eos.peak_field import ON_THE_LINE_UM, densest_circle, within


def brute_force(points, radius):
    """Some best circle is centred on a point, or has two on its edge."""
    centres = list(points)
    for a, b in itertools.combinations(points, 2):
        apart = np.linalg.norm(b - a)
        if 0 < apart <= 2 * radius:
            across = (b - a)[::-1] * (1, -1) / apart * np.sqrt(radius**2 - apart**2 / 4)
            centres += [(a + b) / 2 + across, (a + b) / 2 - across]
    return (
        (np.linalg.norm(np.array(centres)[:, None] - points, axis=2) <= radius + 1e-9).sum(1).max()
    )


@settings(max_examples=200)
@given(
    st.lists(st.tuples(*[st.integers(0, 12) | st.floats(0, 12)] * 2), min_size=1, max_size=30),
    st.sampled_from([50, 250, 309.02]),
)
def test_it_equals_brute_force_with_ties_and_doubles(points, radius):
    points = 100.0 * np.array(points)
    count, centre = densest_circle(points, radius)
    assert brute_force(points, radius) <= count <= brute_force(points, radius + 2 * ON_THE_LINE_UM)
    assert within(points, centre, radius).sum() == count


@pytest.mark.parametrize("seed", range(6))
def test_it_equals_brute_force_on_crowds(seed):
    rng = np.random.default_rng(seed)
    points = np.vstack(
        [rng.normal(rng.uniform(0, 10 ** (2 + seed % 3), 2), 300, (70, 2)) for _ in range(3)]
    )
    assert densest_circle(points, 309)[0] == brute_force(points, 309)


def test_no_points():
    assert densest_circle(np.empty((0, 2)), 309)[0] == 0
