import cv2
import numpy as np
import openslide
import pytest
import tifffile

from mucosa.libs.errors import InputError
from mucosa.libs.slides import Box, Slide, SlideFile, codecs, open_slide
from mucosa.libs.slides.write import write_slide
from tests.helpers import difference, spoil_tile, tissue, write_tiff


@pytest.fixture
def pyramid(tmp_path):
    write_slide(tmp_path / "slide.tif", tissue(1100, 1300, grain=6), 0.5)
    return tmp_path / "slide.tif"


def assert_same_as_openslide(path):
    slide = open_slide(path)
    reference = openslide.OpenSlide(path)
    last = Box(slide.width - 301, slide.height - 277, 301, 277)
    for box in (Box(0, 0, 1000, 700), Box(231, 407, 513, 290), last):
        expected = np.asarray(reference.read_region(box[:2], 0, box[2:]))[..., :3]
        np.testing.assert_array_equal(slide.read(box), expected)


def test_pixels_equal_openslides(pyramid):
    assert_same_as_openslide(pyramid)
    coarse = np.asarray(openslide.OpenSlide(pyramid).read_region((400, 80), 1, (200, 200)))
    np.testing.assert_array_equal(
        open_slide(pyramid).read(Box(100, 20, 200, 200), 2), coarse[..., :3]
    )


@pytest.mark.parametrize(
    "name",
    [
        "bowel/ileum.tif",
        "formats/CMU-1-Small-Region.svs",
        "formats/CMU-1-Small-Region.jpeg.tiff",
        "formats/tcga-cr-7395-01a-01-ts1.svs",
        "formats/test3-TRITC 2 (560).ndpi",
    ],
)
def test_real_pixels_equal_openslides(real_data, name):
    assert_same_as_openslide(real_data / name)


@pytest.mark.parametrize("mpp", [0.3, 0.5, 0.7, 1.0, 1.37, 1.95, 2.0, 3.1, 8.0, 11.0])
@pytest.mark.parametrize("compression", ["jpeg", "zlib"])
def test_a_spot_is_where_and_as_large_as_it_should_be_at_any_scale(tmp_path, mpp, compression):
    pixels = np.full((1100, 1300, 3), 255, np.uint8)
    pixels[400:640, 500:820] = 0
    path = write_tiff(tmp_path / "a.tif", pixels, tile=(256, 256), compression=compression)
    slide = open_slide(path)
    moments = cv2.moments(1 - slide.read(slide.bounds(mpp), mpp)[..., 1] / 255)
    centre = (np.array([moments["m10"], moments["m01"]]) / moments["m00"] + 0.5) * mpp
    assert centre == pytest.approx((330, 260), abs=0.1 * mpp)
    assert moments["m00"] * mpp**2 == pytest.approx(160 * 120, rel=0.01)


def test_detail_too_fine_for_the_scale_is_averaged_away(tmp_path):
    stripes = np.zeros((512, 512, 3), np.uint8)
    stripes[:, ::2] = 255
    pixels = open_slide(write_tiff(tmp_path / "a.tif", stripes)).read(Box(9, 9, 99, 99), 0.9)
    assert pixels.std() < 20  # 70 if it were merely interpolated


@pytest.mark.parametrize("mpp", [0.7, 1.0, 3.1])
def test_neighbouring_reads_join(pyramid, mpp):
    slide = open_slide(pyramid)
    halves = np.hstack([slide.read(Box(x, 5, 61, 99), mpp) for x in (7, 68)])
    assert np.abs(halves.astype(int) - slide.read(Box(7, 5, 122, 99), mpp)).max() <= 1


def test_beyond_the_edge_is_white(pyramid):
    assert (open_slide(pyramid).read(Box(1290, -10, 40, 40))[:, 10:] == 255).all()


def test_each_tile_is_decoded_once(pyramid, monkeypatch):
    calls = []
    decode = codecs.decode_jpeg
    monkeypatch.setattr(codecs, "decode_jpeg", lambda *a, **k: calls.append(1) or decode(*a, **k))
    slide = Slide(SlideFile(pyramid), threads=2)
    slide.read(slide.bounds())
    slide.read(Box(100, 100, 700, 700))
    assert len(calls) == 6 * 5


@pytest.mark.parametrize("how", ["zeroed", "cut short", "holed"])
@pytest.mark.parametrize("mpp", [0.5, 1.0])
def test_a_damaged_tile_is_an_error_and_spoils_no_other(pyramid, how, mpp):
    spoil_tile(pyramid, 256, 512, how)
    slide = open_slide(pyramid)
    with pytest.raises(InputError, match=r"slide\.tif has a damaged tile at x=256, y=512"):
        slide.read(slide.bounds(mpp), mpp)
    assert slide.read(Box(0, 0, 100, 100), mpp).mean() < 200


def test_a_finer_level_stands_in_for_a_damaged_one(pyramid):
    whole = open_slide(pyramid).read(Box(0, 0, 200, 200), 2)
    spoil_tile(pyramid, 0, 0, level=1)
    assert difference(open_slide(pyramid).read(Box(0, 0, 200, 200), 2), whole) < 4


@pytest.mark.parametrize("share", [0, 0.001, 0.5, 0.9, 0.999])
def test_a_truncated_file_is_refused(pyramid, share):
    content = pyramid.read_bytes()
    pyramid.write_bytes(content[: int(len(content) * share)])
    with pytest.raises(InputError, match=r"slide\.tif is .*(truncated|empty)"):
        open_slide(pyramid)


def test_a_file_cut_between_two_levels_is_refused(pyramid):
    with tifffile.TiffFile(pyramid) as tiff:
        second = tiff.pages[1].offset
    pyramid.write_bytes(pyramid.read_bytes()[:second])
    with pytest.raises(InputError, match="truncated"):
        open_slide(pyramid)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"gone\.svs does not exist"):
        open_slide(tmp_path / "gone.svs")


@pytest.mark.parametrize(
    ("stated", "fallback", "override", "expected"),
    [(0.5, None, None, 0.5), (0.5, 0.25, None, 0.5), (0.5, 0.3, 0.25, 0.25)]
    + [(absurd, 0.25, None, 0.25) for absurd in (None, 0.005, 352.8)],
)
def test_only_the_manifest_overrides_a_plausible_pixel_size(
    tmp_path, stated, fallback, override, expected
):
    path = write_tiff(tmp_path / "a.tif", tissue(), stated)
    assert Slide(SlideFile(path, fallback, override)).mpp == pytest.approx(expected)


@pytest.mark.parametrize(
    ("stated", "given"), [(None, None), (0.005, None), (352.8, None), (None, 250)]
)
def test_scale_is_never_guessed(tmp_path, stated, given):
    slide = open_slide(write_tiff(tmp_path / "a.tif", tissue(), stated), given)
    with pytest.raises(InputError, match=r"a\.tif .*mpp="):
        slide.read(Box(0, 0, 9, 9), 1.0)


def test_oblong_pixels_are_refused(tmp_path):
    slide = open_slide(write_tiff(tmp_path / "a.tif", tissue(), resolution=(2e4, 3e4)))
    with pytest.raises(InputError, match="not square"):
        slide.bounds(1.0)
