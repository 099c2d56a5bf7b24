import io

import cv2
import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

from mucosa.libs.slides.codecs import decode_jpeg2000
from tests.helpers import difference, tissue

PICTURE = tissue(240, 256, grain=12)


def encoded(**options):
    options = {"no_jp2": True, "irreversible": True, **options}
    file = io.BytesIO()
    Image.fromarray(PICTURE).save(file, "JPEG2000", **options)
    return file.getvalue()


def reduced_by_pillow(data, shrink):
    image = Image.open(io.BytesIO(data))
    image.reduce = shrink.bit_length() - 1
    image.load()
    return np.asarray(image)


@pytest.mark.parametrize("shrink", [2, 4, 8])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"irreversible": False, "mct": 1},
        {"progression": "RLCP", "quality_layers": [40, 10]},
        {"progression": "RPCL", "quality_layers": [40, 10], "precinct_size": (64, 64)},
        {"precinct_size": (128, 64)},
    ],
)
def test_coarse_wavelets_decode_as_the_codecs_own_reduction_does(options, shrink):
    data = encoded(**options)
    np.testing.assert_array_equal(decode_jpeg2000(data, shrink), reduced_by_pillow(data, shrink))


@pytest.mark.parametrize(
    "options",
    [
        {"quality_layers": [40, 10]},
        {"progression": "CPRL"},
        {"tile_size": (128, 128)},
        {"num_resolutions": 2},
        {"no_jp2": False},
        {"plt": True},
    ],
)
def test_any_other_codestream_is_decoded_whole_and_then_reduced(options):
    data = encoded(**options)
    expected = cv2.resize(imagecodecs.jpeg2k_decode(data), (64, 60), interpolation=cv2.INTER_AREA)
    np.testing.assert_array_equal(decode_jpeg2000(data, 4), expected)
    assert difference(expected, PICTURE[2::4, 2::4]) < 4


def test_a_scanners_tiles_take_the_short_way(real_data):
    with tifffile.TiffFile(real_data / "formats/tcga-cr-7395-01a-01-ts1.svs") as tiff:
        page = tiff.pages.first
        tiles = list(tiff.filehandle.read_segments(page.dataoffsets, page.databytecounts))
    for data, _ in tiles[::20]:
        np.testing.assert_array_equal(decode_jpeg2000(data, 2), reduced_by_pillow(data, 2))
