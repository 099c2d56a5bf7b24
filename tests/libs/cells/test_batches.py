import numpy as np
import pytest
import shapely
import torch

from mucosa.libs.annotations import Shape
from mucosa.libs.cells.labels import read_labels
from mucosa.libs.cells.training.batches import data_loader
from mucosa.libs.cells.training.copy_paste import paste_into
from mucosa.libs.cells.training.crops import CropSampler, draw_crop
from mucosa.libs.cells.training.detection import DetectionTask
from mucosa.libs.hca.anatomy import BOWEL, GANGLION
from mucosa.libs.nets.config import SMALL_BACKBONE, NetConfig
from mucosa.libs.nets.pytorch.runtime import starting_net
from mucosa.libs.nets.pytorch.task import Round
from tests.helpers import annotated, tissue, write_tiff

SCHEDULE = NetConfig(
    backbone=SMALL_BACKBONE, weights="none", mpp=1, crop_px=96, steps=1, learning_rate=1
)


@pytest.fixture
def slide(tmp_path):
    """It has two cells, 30 µm apart. The first is black."""
    pixels = tissue()
    pixels[292:308, 292:308] = 0
    shapes = [Shape(GANGLION, shapely.MultiPoint([(300, 300), (360, 300)]))]
    entry = annotated(write_tiff(tmp_path / "a.tif", pixels), shapes, complete=True)
    return read_labels(entry, None, BOWEL, {})


@pytest.fixture
def net():
    return starting_net(SCHEDULE, (GANGLION,), 4, None)


def test_worker_processes_draw_the_same_batches(slide, net):
    draw = DetectionTask(net, SCHEDULE, [slide], 15).draw_batch
    here, elsewhere = (
        list(data_loader(draw, Round(0, 3, 4, np.random.default_rng(0), None), workers))
        for workers in (0, 1)
    )
    torch.testing.assert_close(here, elsewhere)
    assert len(here) == 3
    assert not here[0][0].equal(here[1][0])


def test_a_pasted_cell_keeps_its_place_and_leaves_its_neighbour_behind(slide, net):
    rng = np.random.default_rng(0)
    surroundings = np.full((96, 96, 3), (200, 90, 160), np.uint8)
    for _ in range(20):
        crop = draw_crop(CropSampler([slide], [slide.cells[:1]]), net.spec, SCHEDULE, 0.1, rng)
        own = paste_into(crop, surroundings, rng)
        to_cell, to_neighbour = (
            np.linalg.norm(crop.outputs_um - cell_um, axis=-1) for cell_um in slide.cells
        )
        row, column = np.unravel_index(to_cell.argmin(), own.shape)
        assert crop.pixels[4 * row : 4 * row + 4, 4 * column : 4 * column + 4].min() < 70
        assert own[to_cell < 9].all()
        assert not own[to_neighbour < 5].any()
        assert (crop.pixels[2::4, 2::4][to_cell > 30] == surroundings[0, 0]).all()
