import numpy as np
import pytest
import shapely

from mucosa.libs.annotations import Shape
from mucosa.libs.cells.labels import covers, read_labels
from mucosa.libs.cells.training.crops import CropSampler, draw_crop
from mucosa.libs.cells.training.holdout import hold_out
from mucosa.libs.errors import InputError
from mucosa.libs.hca.anatomy import BOWEL
from mucosa.libs.nets.config import NetConfig
from mucosa.libs.nets.spec import DenseSpec
from mucosa.libs.slides.write import write_slide
from tests.helpers import annotated, spoil_tile, tissue, write_tiff

CELL = Shape("Ganglion cell", shapely.Point(100, 200))
AREA = Shape("Area of interest", shapely.box(-50, 0, 400, 400))


def labels_of(tmp_path, shapes, renames=None, pixels=None, **fields):
    path = write_tiff(tmp_path / "a.tif", tissue() if pixels is None else pixels)
    return read_labels(annotated(path, shapes, **fields), None, BOWEL, renames or {})


def test_points_outlines_and_areas_come_out_in_microns(tmp_path):
    shapes = [
        CELL,
        AREA,
        Shape("GC", shapely.Point(300, 100).buffer(20)),
        Shape("immature\xa0ganglion cell ", shapely.MultiPoint([(10, 10), (50, 10)])),
        Shape("Negative area", shapely.box(600, 0, 800, 100)),
        Shape("Mucosa", shapely.box(0, 500, 800, 600)),
        Shape("Nerve", shapely.box(5000, 0, 6000, 9)),
    ]
    labels = labels_of(tmp_path, shapes, {"gc": "Ganglion cell", "Nerve": "Ignore"})
    np.testing.assert_allclose(labels.cells, [(50, 100), (150, 50), (5, 5), (25, 5)])
    assert labels.cell_classes.tolist() == ["Ganglion cell"] * 2 + ["Immature ganglion cell"] * 2
    assert labels.marked.area == 200 * 200 + 100 * 50
    assert labels.known.area == labels.marked.area + 400 * 50


@pytest.mark.parametrize(
    "others",
    [
        [CELL.geometry, shapely.Point(101, 200)],
        [CELL.geometry.buffer(20) | shapely.box(60, 200, 62, 202)],
        [shapely.Polygon([(80, 180), (120, 220), (120, 180), (80, 220)])],
    ],
)
def test_a_cell_marked_twice_or_untidily_is_one_cell(tmp_path, others):
    labels = labels_of(tmp_path, [Shape(CELL.label, geometry) for geometry in others])
    np.testing.assert_allclose(labels.cells, [(50, 100)], atol=0.1)
    assert len(labels.cell_classes) == 1


def test_leftover_candidates_are_ignored_and_counted(tmp_path):
    left = [Shape(f"{name} candidate", AREA.geometry) for name in ("Ganglion cell", "Mucosa")]
    labels = labels_of(tmp_path, [CELL, *left])
    assert (len(labels.cells), labels.layers, labels.unchecked) == (1, {}, 2)


def test_a_complete_slide_is_marked_everywhere(tmp_path):
    assert labels_of(tmp_path, [CELL], complete=True).marked.area == 400 * 300


@pytest.mark.parametrize(
    ("shapes", "cause"),
    [
        ([], "holds no annotations"),
        ([AREA, Shape("Ganglion cells", CELL.geometry)], "no known class: 'Ganglion cells'"),
        ([Shape("", CELL.geometry)], "unclassified"),
        ([Shape("Ganglion cell", shapely.Point(900, 5))], r"x=900, y=5, outside a\.tif"),
        ([Shape("Ganglion cell", shapely.box(0, 0, 400, 400))], "mark each cell"),
        ([Shape("Ganglion cell", shapely.LineString([(0, 0), (99, 0)]))], "as an open line"),
        ([Shape("Mucosa", CELL.geometry)], "as a point; draw its outline"),
        ([Shape("Ganglion cell candidate", CELL.geometry)], "but 1 unchecked candidates"),
        ([CELL, Shape("Negative area", AREA.geometry)], "inside a negative area"),
    ],
)
def test_labels_that_would_teach_something_untrue_are_refused(tmp_path, shapes, cause):
    with pytest.raises(InputError, match=rf"a\.geojson .*{cause}"):
        labels_of(tmp_path, shapes)


def test_damage_under_the_labels_is_found_before_training(tmp_path):
    path = tmp_path / "a.tif"
    write_slide(path, tissue(), 0.5)
    spoil_tile(path, 0, 0)
    with pytest.raises(InputError, match="damaged tile"):
        read_labels(annotated(path, [CELL, AREA]), None, BOWEL, {})


def test_a_turned_and_zoomed_crop_knows_where_its_outputs_lie(tmp_path):
    pixels = tissue()
    pixels[192:208, 92:108] = 0
    labels = labels_of(tmp_path, [CELL], pixels=pixels)
    rng = np.random.default_rng(0)
    spec = DenseSpec(backbone="", classes=("cell",), mpp=1, stride_px=1)
    schedule = NetConfig(backbone="", mpp=1, steps=1, learning_rate=1, crop_px=64)
    for _ in range(20):
        crop = draw_crop(CropSampler([labels], [labels.cells]), spec, schedule, 0.3, rng)
        assert crop.outputs_um[crop.pixels[..., 0] < 70].mean(0) == pytest.approx(
            (50, 100), abs=0.4
        )


def test_calibration_gets_its_share_and_nothing_that_training_gets(tmp_path):
    cells = np.random.default_rng(0).uniform(0, 4000, (100, 2))
    shapes = [Shape("Ganglion cell", shapely.MultiPoint(cells))]
    labels = labels_of(tmp_path, shapes, pixels=np.tile(tissue(500, 500), (8, 8, 1)), complete=True)
    (training,), (calibration,) = hold_out([labels], 0.2, 400, seed=0)
    assert len(training.cells) + len(calibration.cells) == 100
    assert 15 <= len(calibration.cells) <= 30
    assert (training.known & calibration.known).area == 0
    assert not covers(training.known, calibration.cells).any()
