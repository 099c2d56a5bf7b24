import cv2
import numpy as np
import pytest

from mucosa.libs.slides import open_slide
from mucosa.libs.slides.raster import Raster
from mucosa.libs.slides.sections import align, sections_of
from mucosa.libs.slides.tissue import Tissue, find_tissue
from tests.helpers import GLASS, tissue, write_tiff


def piece(seed):
    pixels = np.full((500, 500, 3), GLASS, np.uint8)
    outline = cv2.ellipse(np.zeros((500, 500), np.uint8), (250, 250), (190, 130), 0, 0, 360, 1, -1)
    return cv2.copyTo(tissue(500, 500, seed, grain=7), outline, pixels)


def sections_in(tmp_path, *pieces):
    found = find_tissue(open_slide(write_tiff(tmp_path / "a.tif", np.vstack(pieces), 8)))
    return sections_of(found, {1, 2})


@pytest.mark.parametrize("degrees", [0, 37, 184])
def test_a_rotated_section_is_aligned_with_the_first(tmp_path, degrees):
    rotation = cv2.getRotationMatrix2D((240, 255), degrees, 1)
    next_cut = cv2.addWeighted(piece(0), 0.75, piece(1), 0.25, 0)
    rotated = cv2.warpAffine(next_cut, rotation, (500, 500), borderValue=(GLASS,) * 3)
    first, second = sections_in(tmp_path, piece(0), rotated)
    point = np.array([380, 290])
    point_in_second = (rotation @ (*point, 1) + (0, 500)) * 8
    assert (align(second, first) @ (*point_in_second, 1))[:2] == pytest.approx(point * 8, abs=30)


def test_other_tissue_of_the_same_shape_is_not_aligned(tmp_path):
    assert align(*sections_in(tmp_path, piece(0), piece(1))) is None


def test_a_piece_as_pale_as_glass_is_not_aligned():
    piece = Raster(np.ones((50, 50), np.int32), 16)
    found = Tissue(
        sections=piece,
        darkness=piece.with_values(np.zeros((50, 50), np.uint8)),
        preview=None,
        damage=[],
        slide_size=(800, 800),
        hidden=None,
        red=None,
        file=None,
    )
    assert sections_of(found, [1]) == []
