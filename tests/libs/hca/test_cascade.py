import shutil

import cv2
import numpy as np
import pytest
import torch

from mucosa.libs.bundle import INT8_SUFFIX
from mucosa.libs.cells.labels import distances
from mucosa.libs.hca.cascade import search_slide
from mucosa.libs.hca.model import HcaModel, load_model
from mucosa.libs.hca.settings import SearchSettings
from mucosa.libs.hca.simulation import draw_wall
from mucosa.libs.io.files import to_path
from mucosa.libs.nets.pytorch.runtime import TorchNet, restore
from mucosa.libs.slides import SlideFile, open_slide
from mucosa.libs.slides.write import write_slide
from tests.helpers import spoil_tile, write_tiff

# On the borders of windows and regions, and right under the mucosa.
CELLS = np.array([(512, 900), (1024, 1024), (2048, 1536), (2047, 800), (1500, 662)], float)
# In the middle, since a margin is searched under the surface too, whose rim is half glass.
LOOK_ALIKE_IN_MUCOSA = np.array([(1500.0, 384)])


@pytest.fixture(scope="module")
def wall():
    return draw_wall(np.vstack([CELLS, LOOK_ALIKE_IN_MUCOSA]), np.random.default_rng(7))


def search(tmp_path, pixels, model, mpp=1.0, **settings):
    write_slide(tmp_path / "a.tif", pixels, mpp)
    return search_slide(SlideFile(tmp_path / "a.tif"), model, SearchSettings(**settings))


@pytest.mark.parametrize("mpp", [1.0, 0.6])
def test_every_cell_is_found_once_in_level_0_pixels(tmp_path, wall, cartoon_model, mpp):
    found = search(tmp_path, cv2.resize(wall, None, fx=1 / mpp, fy=1 / mpp), cartoon_model, mpp)
    likely = found.candidates.query("score >= 0.5")[["x", "y"]].to_numpy() * mpp
    assert len(likely) == len(CELLS)
    assert distances(CELLS, likely).max() < 6
    assert found.survey.problems == []
    assert found.survey.submucosa_mm2 == pytest.approx(3.072 * 0.8, rel=0.35)
    counts = list(found.survey.funnel.model_dump().values())
    assert counts == sorted(counts, reverse=True)


def test_the_layer_filter_is_what_removes_a_look_alike(tmp_path, wall, cartoon_model):
    def nearest(**settings):
        found = search(tmp_path, wall, cartoon_model, **settings)
        return distances(LOOK_ALIKE_IN_MUCOSA, found.candidates[["x", "y"]].to_numpy())[0]

    assert nearest(without=["layers"]) < 10 < 100 < nearest()


def test_serial_sections_are_not_summed(tmp_path, wall, cartoon_model):
    halves = wall.copy()
    halves[:, 1500:1800] = wall[0, 0]
    survey = search(tmp_path, halves, cartoon_model).survey
    assert survey.submucosa_mm2 < 2 < survey.searched_mm2["Submucosa"]


@pytest.mark.parametrize("sigma", [3, 8])
def test_blurred_tissue_is_unsearched(tmp_path, wall, cartoon_model, sigma):
    blurred = wall.copy()
    blurred[1450:1950, 2300:2900] = cv2.GaussianBlur(wall, (0, 0), sigma)[1450:1950, 2300:2900]
    survey = search(tmp_path, blurred, cartoon_model).survey
    assert "badly blurred" in survey.problems[0]
    assert 0.15 < survey.unsearched_mm2 < 0.35


def test_a_zeroed_tile_of_an_uncompressed_slide_is_unsearched(tmp_path, wall, cartoon_model):
    spoil_tile(path := write_tiff(tmp_path / "a.tif", wall, 1, tile=(128, 128)), 2560, 1024)
    assert "x=2560, y=1024" in search_slide(SlideFile(path), cartoon_model).survey.problems[0]


def test_cells_are_still_found_beside_damage(tmp_path, wall, cartoon_model):
    write_slide(path := tmp_path / "a.tif", wall, 1)
    spoil_tile(shutil.copy(path, tmp_path / "b.tif"), 2560, 1024, "cut short")
    found = search_slide(SlideFile(tmp_path / "b.tif"), cartoon_model)
    assert "b.tif has a damaged tile at x=2560, y=1024" in found.survey.problems[0]
    assert found.survey.funnel.likely == len(CELLS)


def best_cells(path, model):
    return search_slide(SlideFile(to_path(path)), model).candidates[["x", "y"]].to_numpy()


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_torch_in_half_precision_ranks_the_same_cells(real_data, tmp_path, monkeypatch, device):
    """On a CPU this runs the GPU's code, batches and precision, but not its kernels."""
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no GPU here")
    slide = open_slide(real_data / "bowel/ileum.tif")
    write_slide(
        path := tmp_path / "a.tif",
        slide.read(slide.bounds()._replace(x=700, y=2300, width=1500, height=1500)),
        0.5,
    )
    expected, model = best_cells(path, load_model()), load_model(device=device)
    if device == "cpu":
        nets = {
            name: TorchNet(restore(net), net.spec, half=True)
            for name, net in model.stored_nets().items()
            if not name.endswith(INT8_SUFFIX)
        }
        for net in nets.values():
            net.batch_px = 1 << 23
        for method in ("net", "fastest_net"):
            monkeypatch.setattr(HcaModel, method, lambda _, name: nets[name])
    assert distances(expected[:5], best_cells(path, model)[:6]).max() < 4


@pytest.mark.parametrize(
    "name", ["bowel/ileum.tif", "bowel/appendix.tif", "bowel/colon.tif", "esophagus/eoe.tif"]
)
def test_sharp_real_slides_have_no_problems(real_data, name):
    assert search_slide(SlideFile(real_data / name), load_model()).survey.problems == []
