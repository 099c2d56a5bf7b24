import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mucosa.libs.cells.labels import distances
from mucosa.libs.cells.layers import regions_of
from mucosa.libs.cells.peaks import Peaks, distinct
from mucosa.libs.cells.region_scan import scan_region, verify_points
from mucosa.libs.nets.spec import DenseSpec
from mucosa.libs.slides import open_slide
from mucosa.libs.slides.raster import Raster
from tests.helpers import write_tiff


class DarkSpots:
    """Stands in for a net. Like one, it sees a cell a little differently from each window."""

    batch_px = 1

    def __init__(self, mpp):
        self.spec = DenseSpec(backbone="", classes=("cell",), mpp=mpp, stride_px=4)
        self.rng = np.random.default_rng(0)

    def __call__(self, pixels):
        dark = cv2.GaussianBlur(1 - pixels[0, ..., 1] / 255, (0, 0), 3)
        dark = cv2.resize(dark, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)
        return (8 * dark - 6 + self.rng.normal(0, 0.05, dark.shape))[None, ..., None]


def spotted(tmp_path, cells_um, mpp):
    pixels = np.full((round(2300 / mpp),) * 2 + (3,), 255, np.uint8)
    for centre in np.round(cells_um / mpp - 0.5).astype(int).tolist():
        cv2.circle(pixels, centre, round(5 / mpp), (0, 0, 0), cv2.FILLED)
    return open_slide(write_tiff(tmp_path / "a.tif", pixels, mpp, tile=(256, 256)))


@pytest.mark.parametrize(("slide_mpp", "net_mpp"), [(1, 1), (0.7, 1), (0.7, 0.75)])
def test_no_cell_is_lost_or_doubled_at_a_border(tmp_path, slide_mpp, net_mpp):
    """Cells straddle every border of windows and regions, their corners, and the slide's edge."""
    borders = [512 * net_mpp * n for n in (1, 2, 3)] + [2048]
    across = [(edge + step % 13 - 6, 20 + 41 * step) for edge in borders for step in range(55)]
    corners = [(x, y) for x in [*borders, 6, 2294] for y in [*borders, 6, 2294]]
    cells = np.array(corners + across + [point[::-1] for point in across], float)
    cells = cells[distinct(cells, 28)]
    slide = spotted(tmp_path, cells, slide_mpp)
    net = DarkSpots(net_mpp)
    area = Raster(np.ones((144, 144), bool), 16)
    darkness = area.with_values(np.zeros((144, 144), np.uint8))

    peaks = Peaks.concatenate(
        [scan_region(net, slide, area.crop(box), darkness, 0.1).peaks for box in regions_of(area)]
    )
    found = peaks.points_um[np.argsort(-peaks.logits)]
    found = found[distinct(found, 12)]

    assert cells[distances(cells, found) > 3].tolist() == []
    assert len(found) == len(cells) < len(peaks)


def test_verifying_a_point_sees_only_what_is_in_reach(tmp_path):
    slide = spotted(tmp_path, np.array([[100.0, 100]]), 1)
    verified, _ = verify_points(DarkSpots(1), slide, np.array([[104.0, 100], [125, 100]]))
    assert verified.logits[0] > -2 > -5 > verified.logits[1]


@given(st.lists(st.tuples(st.floats(-60, 60), st.floats(-60, 60)), max_size=40))
def test_distinct_equals_the_plain_greedy_choice(points):
    kept = []
    for point in (complex(*xy) for xy in points):
        if all(abs(point - other) >= 12 for other in kept):
            kept.append(point)
    array = np.array(points).reshape(-1, 2)
    assert [complex(*xy) for xy in array[distinct(array, 12)]] == kept


def test_a_rotated_verification_is_the_mean_of_four_orientations(tmp_path):
    def by_top_left_corner(pixels):
        return np.tile(pixels[:, :1, :1, :1] / 255, (1, 24, 24, 1))

    by_top_left_corner.spec = DarkSpots(1).spec
    by_top_left_corner.batch_px = 1
    slide = spotted(tmp_path, np.array([[52.0, 52]]), 1)
    point = np.array([[100.0, 100]])
    assert verify_points(by_top_left_corner, slide, point)[0].logits[0] == 0
    assert verify_points(by_top_left_corner, slide, point, range(4))[0].logits[0] == 0.75
