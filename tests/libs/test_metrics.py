import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from mucosa.libs.metrics import Proportion, binary_metrics, match


def test_wilson_interval():
    share = Proportion.of(81, 263)  # Newcombe's first example, Statistics in Medicine 1998
    assert (share.low, share.high) == pytest.approx((0.2553, 0.3662), abs=1e-4)
    assert str(share) == "30.8% (81 of 263; 25.5–36.6)"


def test_each_label_is_found_once_by_the_best_candidate_in_reach():
    labels = np.array([[0.0, 0], [20, 0]])
    found = np.array([[9.0, 0], [1, 0], [8, 0], [20, 1], [99, 0]])
    assert match(found, labels, 15).tolist() == [0, -1, 1, -1, -1]


def test_the_rows_of_the_eoe_paper():
    truth = np.arange(126) < 63
    called = (np.arange(126) < 47) | (np.arange(126) >= 124)
    found = binary_metrics(truth, called, called * 1.0, np.arange(126))
    shares = [round(100 * metric.share, 1) for metric in (found.tpr, found.tnr, found.accuracy)]
    assert shares == [74.6, 96.8, 85.7]
    assert round(found.predicted_prevalence.share, 2) == 0.39
    assert (found.precision.share, found.f1.value) == (47 / 49, round(94 / 112, 4))


@pytest.mark.parametrize("count", [60, 20_000])
def test_auc_is_scikit_learns(count):
    rng = np.random.default_rng(0)
    truth = rng.random(count) < 0.3
    scores = (truth + rng.normal(size=count)).round(1 if count < 100 else 9)
    auc = binary_metrics(truth, scores > 0.5, scores, np.arange(count) % 30).auc
    assert auc.value == pytest.approx(roc_auc_score(truth, scores), abs=2e-4)
    assert auc.low < auc.value < auc.high


def test_many_images_of_few_patients_are_little_evidence():
    truth = np.ones(400, bool)
    called = np.arange(400) < 300
    few = binary_metrics(truth, called, called * 1.0, np.arange(400) // 100)
    many = binary_metrics(truth, called, called * 1.0, np.arange(400))
    assert few.tpr.low <= 0.5 < 0.69 < many.tpr.low
    assert few.auc is None
