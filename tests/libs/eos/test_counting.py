import numpy as np
import pandas as pd
import pytest

from mucosa.libs.eos.anatomy import EPITHELIUM, STROMA
from mucosa.libs.eos.counting import Call, count_site, count_slide
from mucosa.libs.eos.detection import CountCoverage, Detections
from mucosa.libs.eos.settings import Counting


def count(sure, doubtful=0, in_stroma=0, side_um=1600, settings=None, **coverage):
    """Counts a nest of cells at the middle of a square of epithelium."""
    total = sure + doubtful + in_stroma
    points = side_um / 2 + np.random.default_rng(0).uniform(-20, 20, (total, 2))
    cells = pd.DataFrame(points, columns=["x", "y"]).assign(
        layer=[EPITHELIUM] * (sure + doubtful) + [STROMA] * in_stroma,
        sure=np.array([True] * sure + [False] * doubtful + [True] * in_stroma, bool),
        layer_sure=True,
    )
    coverage = {
        "size": (side_um, side_um),
        "best_section_mm2": side_um**2 / 1e6,
        "epithelium_mask": np.ones((side_um // 16,) * 2, bool),
        **coverage,
    }
    return count_slide(
        "a.tif", Detections(CountCoverage(**coverage), cells), settings or Counting()
    )


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ((15, 0, 0), (15, 15, Call.ABOVE)),
        ((14, 1, 0), (14, 15, Call.BORDERLINE)),
        ((13, 1, 50), (13, 14, Call.BELOW)),
        ((0, 0, 0), (0, 0, Call.BELOW)),
    ],
)
def test_the_call(cells, expected):
    found = count(*cells)
    assert (found.peak_count, found.peak_count_with_doubtful, found.call) == expected


@pytest.mark.parametrize("field_mm2", [0.24, 0.3])
def test_density_and_share_follow_the_field(field_mm2):
    found = count(30, settings=Counting(field_mm2=field_mm2))
    assert found.per_mm2 == 30 / field_mm2
    assert found.share_above_threshold == pytest.approx(field_mm2 / 2.56, abs=0.005)


@pytest.mark.parametrize(
    ("fault", "status"),
    [({"problems": ["torn"]}, "incomplete"), ({"best_section_mm2": 0.1}, "inadequate")],
)
def test_a_failure_has_no_count_unless_it_reaches_the_threshold(fault, status):
    low, high = count(3, **fault), count(20, **fault)
    assert (low.status, low.peak_count, low.per_mm2, low.call) == (status, None, None, None)
    assert (high.status, high.peak_count, high.call) == (status, 20, Call.ABOVE)


def test_a_small_photograph_gives_its_density():
    found = count(8, side_um=400)
    assert (found.status, found.peak_count, found.per_mm2) == ("inadequate", None, 50)
    assert "smaller than one field" in found.reasons[0]


def test_a_site_is_its_densest_slide_and_never_clear_if_one_failed():
    failed = count_slide("b.tif", Detections.failed("b.tif is lost"), Counting())
    assert count_site([count(2), count(9)]).peak_count == 9
    for other in (failed, count(14, side_um=400), count(1, 40, best_section_mm2=0)):
        unknown = count_site([count(2), other])
        active = count_site([other, count(20)])
        assert (unknown.status, unknown.peak_count, unknown.call) == ("incomplete", None, None)
        assert (active.status, active.peak_count, active.call) == ("incomplete", 20, Call.ABOVE)
    assert count_site([count(1, side_um=400)] * 2).status == "inadequate"


def test_a_borderline_site_points_to_the_field_that_makes_it_so():
    doubtful = count(2, 20, side_um=3200)
    site = count_site([count(9), doubtful])
    assert (site.call, site.peak_count, site.peak_count_with_doubtful) == (Call.BORDERLINE, 9, 22)
    assert (site.x, site.y) == (doubtful.x, doubtful.y)
