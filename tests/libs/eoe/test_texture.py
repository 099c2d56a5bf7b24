import numpy as np
import pytest

from mucosa.libs.eoe.texture import co_occurrence, texture_features


def test_stripes_have_the_features_worked_out_for_them():
    stripes = np.zeros((400, 400, 3), np.uint8)
    stripes[:, ::2] = 16  # two levels up
    features = texture_features(co_occurrence(stripes))
    contrast, correlation, dissimilarity, variance = features[[1, 2, 5, 11]]
    assert len(features) == 20
    # Three of the four directions cross a stripe.
    assert (contrast, correlation, dissimilarity, variance) == pytest.approx(
        (3, -0.5, 1.5, 1), 0.01
    )


def test_a_flat_picture_has_finite_features():
    assert np.isfinite(texture_features(co_occurrence(np.full((9, 9, 3), 200, np.uint8)))).all()
