import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from mucosa.libs.eoe import patches as module
from mucosa.libs.eoe.patches import patch_starts, tile_grid
from mucosa.libs.eoe.settings import Strategy
from mucosa.libs.errors import InputError
from mucosa.libs.slides import SlideFile
from mucosa.libs.slides.write import write_slide
from tests.helpers import GLASS, difference, spoil_tile, tissue


def strategy(**keys):
    return Strategy(name="test", **{"input_px": 224, **keys})


def photo(tmp_path, pixels, **scale):
    Image.fromarray(pixels).save(tmp_path / "a.png")
    return SlideFile(tmp_path / "a.png", **scale)


@given(st.integers(1, 3000), st.integers(32, 500), st.floats(0.1, 1))
def test_patches_cover_every_pixel_and_stay_inside(length, side, share):
    found = patch_starts(length, side, round(side * share))
    assert found[0] == 0 and found[-1] + side == max(length, side)
    assert all(0 < step <= round(side * share) for step in np.diff(found))


@pytest.mark.parametrize(("patch_px", "count"), [(224, 12 * 9), (448, 6 * 4)])
def test_the_papers_smallest_photograph(tmp_path, patch_px, count):
    patches, _ = tile_grid(strategy(patch_px=patch_px), photo(tmp_path, tissue(1024, 1360)))
    assert len(patches) == count
    assert patches.boxes[[0, -1]].tolist() == [
        [0, 0, patch_px, patch_px],
        [1360 - patch_px, 1024 - patch_px, patch_px, patch_px],
    ]


@pytest.mark.parametrize(("keys", "size"), [({"patch_px": 448}, (500, 350)), ({}, (224, 224))])
def test_parts_are_cut_from_one_bicubic_reduction(tmp_path, keys, size):
    pixels = tissue(700, 1000)
    expected = np.asarray(Image.fromarray(pixels).resize(size, Image.Resampling.BICUBIC))
    patches, _ = tile_grid(strategy(**keys), photo(tmp_path, pixels))
    for part in patches.parts(224):
        for (x, y), picture in zip(part.corners, part.pictures(), strict=True):
            np.testing.assert_array_equal(picture, expected[y : y + 224, x : x + 224])


def test_a_slide_is_reduced_through_its_pyramid_to_the_same_picture(tmp_path, monkeypatch):
    write_slide(tmp_path / "a.tif", tissue(2050, 3001, grain=20), 0.5)
    patches, _ = tile_grid(strategy(), SlideFile(tmp_path / "a.tif"))
    direct = next(patches.pictures())
    monkeypatch.setattr(module, "MAX_PHOTOGRAPH_PX", 0)
    assert 0 < difference(next(patches.pictures()), direct) < 2


@pytest.mark.parametrize(("tissue_px", "kept"), [(18, 1), (27, 2)])
def test_a_patch_needs_over_a_tenth_of_tissue(tmp_path, tissue_px, kept):
    pixels = tissue(224, 448)
    pixels[:, 224 + tissue_px :] = GLASS
    assert len(tile_grid(strategy(patch_px=224, stride=1), photo(tmp_path, pixels))[0]) == kept


@pytest.mark.parametrize(("patch_px", "shown"), [(224, (40, 60)), (448, (20, 30))])
def test_an_image_smaller_than_a_patch_lies_on_glass(tmp_path, patch_px, shown):
    scrap = photo(tmp_path, tissue(40, 60))
    assert not len(tile_grid(strategy(patch_px=patch_px), scrap)[0])
    (picture,) = tile_grid(strategy(patch_px=patch_px, min_tissue=0), scrap)[0].pictures()
    assert picture.shape == (224, 224, 3)
    assert (picture[..., 1] < 255).sum() == np.prod(shown)


def test_patches_in_microns_follow_the_pixel_size(tmp_path):
    in_microns = strategy(patch_um=112)
    pixels = tissue(900, 900)
    for mpp, side in ((0.5, 224), (0.25, 448)):
        patches, _ = tile_grid(in_microns, photo(tmp_path, pixels, fallback_mpp=mpp))
        _, _, width, _ = patches.boxes[0]
        assert width == side
    with pytest.raises(InputError, match="mpp="):
        tile_grid(in_microns, photo(tmp_path, pixels))
    with pytest.raises(InputError, match="too coarse"):
        tile_grid(in_microns, photo(tmp_path, pixels, fallback_mpp=8))


@pytest.mark.parametrize("patch_px", [224, 448])
def test_a_damaged_tile_is_never_cut(tmp_path, patch_px):
    path = tmp_path / "a.tif"
    write_slide(path, tissue(2100, 2100), 0.5)
    spoil_tile(path, 600, 600)
    patches, _ = tile_grid(strategy(patch_px=patch_px), SlideFile(path))
    with pytest.raises(InputError, match="damaged tile"):
        list(patches.pictures())
