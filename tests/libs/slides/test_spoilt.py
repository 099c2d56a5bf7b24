import cv2
import numpy as np
import pytest

from mucosa.libs.domain_shift import DEFAULT_LIMITS, fit_limits, shift_problems
from mucosa.libs.slides import Box, open_slide
from mucosa.libs.slides.colour import GLASS_LEVEL
from mucosa.libs.slides.quality.focus import blur_mask
from mucosa.libs.slides.tissue import appearance_of, find_tissue
from tests.helpers import GLASS, difference, tissue, write_tiff
from tests.support.spoilt import SPOILS, count_spoilt


def on_glass():
    pixels = np.full((600, 600, 3), GLASS, np.uint8)
    pixels[100:500, 100:500] = tissue(400, 400)
    return pixels


def found_in(tmp_path, pixels):
    return find_tissue(open_slide(write_tiff(tmp_path / "a.tif", pixels.astype(np.uint8), 4)))


@pytest.mark.parametrize("lamp", [(1, 0.8, 0.45), (0.8, 0.9, 1), (0.6, 0.6, 0.6)])
def test_a_tinted_or_dim_lamp_is_undone(tmp_path, lamp):
    slide = found_in(tmp_path, np.rint(on_glass() * lamp)).file.open()
    assert difference(slide.read(slide.bounds()), on_glass()) < 3
    assert find_tissue(slide).file == slide.file


@pytest.mark.parametrize(
    ("light", "thickness_px"),
    [((0.2, 0.4, 0.8), cv2.FILLED), ((0.5, 0.2, 0.6), cv2.FILLED), ((0.2, 0.2, 0.2), 2)],
    ids=["pen", "fold", "bubble"],
)
def test_what_lies_over_tissue_hides_it(tmp_path, light, thickness_px):
    shadow = cv2.circle(np.ones((600, 600, 3)), (300, 300), 60, light, thickness_px)
    hidden = found_in(tmp_path, on_glass() * shadow).hidden
    assert hidden[67:83, 67:83].all() and hidden.sum() < 1.5 * np.pi * 15**2


def test_a_pen_line_around_the_tissue_hides_nothing(tmp_path):
    pixels = np.pad(on_glass(), [(100, 100), (100, 100), (0, 0)], constant_values=GLASS)
    assert not found_in(
        tmp_path, cv2.circle(pixels, (400, 400), 350, (30, 30, 30), 60)
    ).hidden.any()


def test_a_file_that_ends_in_zeros_is_damaged_even_beyond_its_tissue(tmp_path):
    pixels = on_glass()
    pixels[540:] = 0
    (damage,) = found_in(tmp_path, pixels).damage
    assert damage.box.y == pytest.approx(540, abs=4)


def test_focus_is_judged_in_tissue_as_pale_as_submucosa(real_data):
    pixels = open_slide(real_data / "bowel/ileum.tif").read(Box(0, 1024, 2048, 2048), 1)
    darkness = GLASS_LEVEL - cv2.resize(
        pixels[..., 1], (32, 32), interpolation=cv2.INTER_AREA
    ).astype(int)
    is_pale = (darkness >= 12) & (darkness < 25)
    assert is_pale.sum() > 30
    assert blur_mask(pixels, darkness)[is_pale].mean() < 0.05
    assert blur_mask(cv2.GaussianBlur(pixels, (0, 0), 4), darkness)[is_pale].mean() > 0.9


def test_limits_admit_every_training_slide_and_keep_an_earlier_models():
    trained = [{"depth": depth} for depth in (0.1, 0.8, 0.8, 0.8, 0.8)]
    limits = fit_limits(trained, {"depth": (1, 3)})
    assert not any(shift_problems("a", slide, limits) for slide in [*trained, {"depth": 2.9}])
    assert "too faint" in shift_problems("a", {"depth": 0.05}, limits)[0]


def test_sound_slides_of_other_labs_are_familiar(real_data):
    for name in ("CMU-1-Small-Region.svs", "OS-1-detail.ome.tif"):
        found = find_tissue(open_slide(real_data / "formats" / name))
        assert (
            not shift_problems(name, appearance_of(found), DEFAULT_LIMITS)
            and not found.hidden.any()
        )


def test_the_unspoilt_field_is_positive(real_data, tmp_path):
    count = count_spoilt(real_data, tmp_path, None, seed=1)
    assert (count.status, count.call) == ("ok", "at or above threshold")


@pytest.mark.parametrize(("name", "seed"), [*((name, 1) for name in SPOILS), ("red pen", 0)])
def test_a_spoilt_positive_is_never_negative(real_data, tmp_path, name, seed):
    assert count_spoilt(real_data, tmp_path, SPOILS[name], seed).call != "below threshold"
