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
from mucosa.libs.slides import Box, SlideFile, open_slide
from mucosa.libs.slides.write import write_slide
from tests.helpers import spoil_tile, write_tiff
from tests.support.stand_in import DEBRIS, faded, stand_in_model

# These lie on the borders of windows and regions, and right under the mucosa.
CELLS = np.array([(512, 900), (1024, 1024), (2048, 1536), (2047, 800), (1500, 662)], float)
# It lies in the middle, since a margin under the surface is searched too, whose rim is half glass.
LOOK_ALIKE_IN_MUCOSA = np.array([(1500.0, 384)])
GANGLIA_OF_THE_ILEUM = Box(700, 2300, 1500, 1500)


@pytest.fixture(scope="module")
def wall():
    return draw_wall(np.vstack([CELLS, LOOK_ALIKE_IN_MUCOSA]), np.random.default_rng(7))


@pytest.fixture
def model():
    return stand_in_model()


def search(tmp_path, pixels, model, mpp=1.0, name="a.tif", **settings):
    write_slide(tmp_path / name, pixels, mpp)
    return search_slide(SlideFile(tmp_path / name), model, SearchSettings(**settings))


@pytest.mark.parametrize("mpp", [1.0, 0.6])
def test_every_cell_is_found_once_in_level_0_pixels(tmp_path, wall, model, mpp):
    found = search(tmp_path, cv2.resize(wall, None, fx=1 / mpp, fy=1 / mpp), model, mpp)
    likely = found.candidates.query("score >= 0.5")[["x", "y"]].to_numpy() * mpp
    assert len(likely) == len(CELLS)
    assert distances(CELLS, likely).max() < 6
    assert found.survey.problems == []
    assert found.survey.submucosa_mm2 == pytest.approx(3.072 * 0.8, rel=0.35)
    funnel = found.survey.funnel
    assert funnel.positions == round(3328 / mpp) * round(2304 / mpp)
    assert funnel.in_tissue * mpp**2 == pytest.approx(3072 * 2048, rel=0.05)
    # The mucosa is ruled out, less a margin of 100 µm all round. The serosa is too thin for that.
    ruled_out_um2 = (funnel.in_tissue - funnel.in_searched_layers) * mpp**2
    assert ruled_out_um2 == pytest.approx((3072 - 200) * (512 - 200), rel=0.25)


def test_the_funnel_counts_what_each_level_lets_through(tmp_path, wall, model):
    pixels = wall.copy()
    debris = [(x, y) for x in range(300, 3100, 70) for y in range(1160, 1400, 50)]
    for centre in debris:
        cv2.circle(pixels, centre, 8, DEBRIS, cv2.FILLED)
    funnel = search(tmp_path, pixels, model).survey.funnel
    assert funnel.proposed == len(CELLS) + len(debris)
    # The best 72 are verified, and then those of the new best 48 that were not among them.
    assert 72 <= funnel.verified <= 72 + 48 < len(debris)
    assert funnel.likely == len(CELLS)


def test_the_layer_filter_is_what_removes_a_look_alike(tmp_path, wall, model):
    def nearest(**settings):
        found = search(tmp_path, wall, model, **settings)
        return distances(LOOK_ALIKE_IN_MUCOSA, found.candidates[["x", "y"]].to_numpy())[0]

    assert nearest(without=["layers"]) < 10 < 100 < nearest()


def test_serial_sections_are_not_summed(tmp_path, wall, model):
    halves = wall.copy()
    halves[:, 1500:1800] = wall[0, 0]
    survey = search(tmp_path, halves, model).survey
    assert survey.submucosa_mm2 < 2 < survey.searched_mm2["Submucosa"]


@pytest.mark.parametrize(
    ("depth", "top", "sigma"),
    [(1, 1450, 3), (1, 1450, 8), (0.4, 800, 4)],
    ids=["muscle", "muscle, badly blurred", "pale submucosa"],
)
def test_tissue_is_unsearched_only_if_it_is_blurred(tmp_path, wall, depth, top, sigma):
    pixels = faded(wall, depth)
    model = stand_in_model(depth)
    sharp = search(tmp_path, pixels, model).survey
    assert (sharp.problems, sharp.unsearched_mm2) == ([], 0)

    patch = np.s_[top : top + 500, 2300:2900]
    pixels[patch] = cv2.GaussianBlur(pixels, (0, 0), sigma)[patch]
    survey = search(tmp_path, pixels, model, name="blurred.tif").survey
    assert "badly blurred" in survey.problems[0]
    assert 0.15 < survey.unsearched_mm2 < 0.35


def test_a_zeroed_tile_of_an_uncompressed_slide_is_unsearched(tmp_path, wall, model):
    path = write_tiff(tmp_path / "a.tif", wall, 1, tile=(128, 128))
    spoil_tile(path, 2560, 1024)
    assert "x=2560, y=1024" in search_slide(SlideFile(path), model).survey.problems[0]


def test_cells_are_still_found_beside_damage(tmp_path, wall, model):
    path = tmp_path / "a.tif"
    write_slide(path, wall, 1)
    spoil_tile(shutil.copy(path, tmp_path / "b.tif"), 2560, 1024, "cut short")
    found = search_slide(SlideFile(tmp_path / "b.tif"), model)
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
    path = tmp_path / "a.tif"
    write_slide(path, slide.read(GANGLIA_OF_THE_ILEUM), 0.5)
    expected = best_cells(path, load_model())
    model = load_model(device=device)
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


@pytest.mark.parametrize("depth", [1, 0.4])
def test_real_tissue_is_flagged_once_it_is_blurred(real_data, tmp_path, depth):
    def is_flagged(pixels, name):
        survey = search(tmp_path, pixels, load_model(), 0.5, name).survey
        return any("badly blurred" in problem for problem in survey.problems)

    pixels = faded(open_slide(real_data / "bowel/ileum.tif").read(GANGLIA_OF_THE_ILEUM), depth)
    assert not is_flagged(pixels, "sharp.tif")
    assert is_flagged(cv2.GaussianBlur(pixels, (0, 0), 8), "blurred.tif")
