import numpy as np
import pytest

from mucosa.libs.metrics import Proportion, match


def test_wilson_interval():
    share = Proportion.of(81, 263)  # Newcombe's first example, Statistics in Medicine 1998
    assert (share.low, share.high) == pytest.approx((0.2553, 0.3662), abs=1e-4)
    assert str(share) == "31% (81 of 263; 26–37)"


def test_each_label_is_found_once_by_the_best_candidate_in_reach():
    labels = np.array([[0.0, 0], [20, 0]])
    found = np.array([[9.0, 0], [1, 0], [8, 0], [20, 1], [99, 0]])
    assert match(found, labels, 15).tolist() == [0, -1, 1, -1, -1]
