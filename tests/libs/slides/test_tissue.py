import cv2
import numpy as np
import pytest

from mucosa.libs.errors import InputError
from mucosa.libs.slides import open_slide
from mucosa.libs.slides.tissue import find_tissue
from tests.helpers import GLASS, tissue, write_tiff

MPP = 4


def mask_of(tmp_path, pixels):
    """Returns the tissue mask, enlarged to the picture's own size."""
    found = find_tissue(open_slide(write_tiff(tmp_path / "a.tif", pixels, MPP)))
    return np.kron(found.sections.values > 0, np.ones((4, 4), bool))


def on_glass(piece, glass=GLASS):
    pixels = np.full((800, 800, 3), glass, np.uint8)
    pixels[200:500, 200:500] = piece
    return pixels


@pytest.mark.parametrize("glass", [GLASS, 255, 0, (238, 230, 238), (205, 205, 200)])
def test_tissue_is_found_on_any_background(tmp_path, glass):
    mask = mask_of(tmp_path, on_glass(tissue(300, 300), glass))
    assert mask[200:500, 200:500].all()
    assert mask.sum() < 1.1 * 300**2


def test_faint_stain_is_kept(tmp_path):
    faint = GLASS * (tissue(300, 300) / 255) ** 0.12
    assert mask_of(tmp_path, on_glass(faint))[200:500, 200:500].all()


def test_a_halo_of_flare_is_no_tissue_and_joins_no_fragments(tmp_path):
    pixels = on_glass((240, 232, 239))
    pixels[240:460, 240:335] = pixels[240:460, 365:460] = tissue(220, 95)
    found = find_tissue(open_slide(write_tiff(tmp_path / "a.tif", pixels, MPP)))
    assert found.sections.values.max() == 2
    assert 1 <= found.area_mm2 / (2 * 0.88 * 0.38) < 1.2


def test_fat_is_kept(tmp_path):
    fat = np.full((300, 300, 3), GLASS, np.uint8)
    fat[::23] = fat[:, ::23] = (235, 205, 225)
    assert mask_of(tmp_path, on_glass(fat))[205:495, 205:495].all()


@pytest.mark.parametrize(
    "ink", [(30, 60, 170), (70, 130, 200), (40, 130, 90), (35, 35, 38), (205, 40, 50)]
)
def test_pen_is_dropped_but_not_the_tissue_under_it(tmp_path, ink):
    pixels = on_glass(tissue(300, 300))
    cv2.line(pixels, (0, 650), (800, 700), ink, 60)
    cv2.line(pixels, (100, 350), (600, 350), ink, 100)
    mask = mask_of(tmp_path, pixels)
    assert not mask[560:].any()
    assert mask[210:490, 250:450].all()


def test_fluorescence_is_refused(tmp_path):
    glow = np.zeros((300, 300, 3), np.uint8)
    glow[..., 0] = glow[..., 2] = tissue(300, 300)[..., 1]
    with pytest.raises(InputError, match=r"a\.tif is dark, as in fluorescence"):
        mask_of(tmp_path, on_glass(glow, 4))


def test_the_real_coverslip_edge_is_dropped(real_data):
    mask = find_tissue(open_slide(real_data / "esophagus/eoe.tif")).sections.values > 0
    edge = mask[:25]
    assert edge[:, 80:105].mean() > 0.9
    assert not edge[:, :55].any()
    assert not edge[:, 140:].any()


def test_real_fat_is_kept(real_data):
    mask = find_tissue(open_slide(real_data / "bowel/colon.tif")).sections.values > 0
    assert mask[160:, 100:].mean() > 0.9
