"""Tests the quirks that slide users report, each on a generated file."""

import functools
import http.server
import shutil
import struct
import threading
import zipfile

import cv2
import imagecodecs
import numpy as np
import openslide
import pytest
import tifffile
from openslide.deepzoom import DeepZoomGenerator
from PIL import Image

from mucosa.libs.errors import InputError
from mucosa.libs.slides import Box, open_slide
from mucosa.libs.slides.discovery import slides_in
from mucosa.libs.slides.formats import slide_fingerprint
from mucosa.libs.slides.formats.vendor import open_vendor_format
from mucosa.libs.slides.pyramid import DamageError
from mucosa.libs.slides.write import write_slide
from tests.helpers import difference, spoil_tile, tissue, write_tiff

PICTURE = tissue(512, 768, grain=5)
TILE = {"tile": (256, 256)}
APERIO = "Aperio Image Library v12\n768x512 (256x256) JPEG/RGB Q=90|AppMag = 20|MPP = 0.499"


def read_whole(path, mpp=None):
    slide = open_slide(path)
    return slide.read(slide.bounds(mpp), mpp)


def tiles_of(picture):
    rows, columns = (range(0, side, 256) for side in picture.shape[:2])
    return [picture[y : y + 256, x : x + 256].copy() for y in rows for x in columns]


def write_encoded(path, tiles, retag=None, **options):
    """Writes encoded tiles as they are, under tags that may lie about them."""
    options = {
        "compression": "jpeg",
        "photometric": "rgb",
        "compressionargs": {"outcolorspace": "rgb"},
        **options,
    }
    write_tiff(path, iter(tiles), shape=PICTURE.shape, dtype="uint8", **TILE, **options)
    with tifffile.TiffFile(path, mode="r+b") as tiff:
        for name, value in (retag or {}).items():
            tiff.pages[0].tags[name].overwrite(value)
    return path


def without_segments(jpeg, markers):
    """Returns the JPEG without these kinds of segment, and the segments that were taken out."""
    kept = b"\xff\xd8"
    taken = b""
    at = 2
    while jpeg[at + 1] != 0xDA:
        segment = jpeg[at : at + 2 + int.from_bytes(jpeg[at + 2 : at + 4])]
        if segment[1] in markers:
            taken += segment
        else:
            kept += segment
        at += len(segment)
    return kept + jpeg[at:], taken


@pytest.mark.parametrize(
    ("stored", "options"),
    [
        (PICTURE, {}),
        (PICTURE, {"rowsperstrip": 7, "compression": "lzw", "predictor": True}),
        (PICTURE, {"bigtiff": True, "compression": "zstd", **TILE}),
        (PICTURE, {"compression": "jpeg2000", "compressionargs": {"reversible": True}, **TILE}),
        (PICTURE.astype(np.uint16) * 257, {"byteorder": ">", **TILE}),
        (PICTURE.transpose(2, 0, 1), {"planarconfig": "separate", **TILE}),
        (PICTURE.transpose(2, 0, 1), {"planarconfig": "separate", "rowsperstrip": 100}),
        (
            PICTURE.transpose(2, 0, 1),
            {"photometric": "minisblack", "ome": True, "metadata": {"axes": "CYX"}},
        ),
    ],
    ids=["plain", "strips", "bigtiff", "jpeg2000", "16-bit", "planar", "planar strips", "3 pages"],
)
def test_lossless_layouts_read_exactly(tmp_path, stored, options):
    path = write_tiff(tmp_path / "a.tif", stored, **{"photometric": "rgb", **options})
    np.testing.assert_array_equal(read_whole(path), PICTURE)


def test_jpeg_strips_read_at_any_scale(tmp_path):
    path = write_tiff(tmp_path / "a.tif", PICTURE, compression="jpeg", rowsperstrip=48)
    assert difference(read_whole(path, 2.0), cv2.resize(PICTURE, (192, 128), interpolation=3)) < 3


@pytest.mark.parametrize("tag", [2, 6], ids=["tagged RGB", "tagged YCbCr"])
@pytest.mark.parametrize(
    ("stored", "subsampling", "unmarked"),
    [
        ("ycbcr", "420", False),
        ("ycbcr", "420", True),
        ("ycbcr", "444", False),
        ("rgb", "444", False),
    ],
)
def test_jpeg_colour_survives_a_wrong_tag(tmp_path, tag, stored, subsampling, unmarked):
    tiles = [
        imagecodecs.jpeg8_encode(
            tile, 95, colorspace="rgb", outcolorspace=stored, subsampling=subsampling
        )
        for tile in tiles_of(PICTURE)
    ]
    tiles = [without_segments(tile, {0xE0} if unmarked else {})[0] for tile in tiles]
    path = write_encoded(tmp_path / "a.tif", tiles, {"PhotometricInterpretation": tag})
    assert difference(read_whole(path), PICTURE) < 3


def test_unmarked_rgb_jpeg_with_shared_tables(tmp_path):
    """In Aperio's files, only the TIFF tag says that the three channels are not YCbCr."""
    encode = functools.partial(
        imagecodecs.jpeg8_encode, colorspace="ycbcr", outcolorspace="ycbcr", subsampling="444"
    )
    parts = [
        without_segments(without_segments(encode(tile, 95), {0xE0})[0], {0xDB, 0xC4})
        for tile in tiles_of(PICTURE)
    ]
    tables = b"\xff\xd8" + parts[0][1] + b"\xff\xd9"
    path = write_encoded(tmp_path / "a.svs", [tile for tile, _ in parts], jpegtables=tables)
    assert difference(read_whole(path), PICTURE) < 3


def test_bio_formats_jpeg2000_is_rgb_under_aperios_code(tmp_path):
    tiles = [
        imagecodecs.jpeg2k_encode(tile, codecformat="j2k", mct=False) for tile in tiles_of(PICTURE)
    ]
    options = {"shape": PICTURE.shape, "dtype": "uint8", "photometric": "rgb", **TILE}
    path = tmp_path / "a.ome.tif"
    tifffile.imwrite(path, iter(tiles), compression=33003, **options)
    np.testing.assert_array_equal(read_whole(path), PICTURE)


def test_aperio_ycbcr_jpeg2000_is_converted(tmp_path):
    ycbcr = np.asarray(Image.fromarray(PICTURE).convert("YCbCr"))
    tiles = [
        imagecodecs.jpeg2k_encode(tile, codecformat="j2k", mct=False) for tile in tiles_of(ycbcr)
    ]
    path = write_encoded(tmp_path / "a.svs", tiles, {"Compression": 33003}, description=APERIO)
    reference = np.asarray(openslide.OpenSlide(path).read_region((0, 0), 0, (768, 512)))
    assert difference(read_whole(path), reference[..., :3]) < 1
    assert difference(read_whole(path), PICTURE) < 2
    spoil_tile(path, 0, 0, "cut short")
    with pytest.raises(InputError, match="no end marker"):
        read_whole(path)


@pytest.mark.parametrize(
    "ending", [b"|User = M\xfcller", b"|User = \x81\x8d", "|User = Ünal".encode()]
)
def test_pixel_size_survives_a_description_that_is_not_ascii(tmp_path, ending):
    path = write_tiff(
        tmp_path / "a.svs", PICTURE, None, description=APERIO.encode() + ending, **TILE
    )
    assert open_slide(path).mpp == 0.499


@pytest.mark.parametrize(
    "options",
    [
        {
            "ome": True,
            "metadata": {
                f"PhysicalSize{a}{k}": v for a in "XY" for k, v in [("", 250), ("Unit", "nm")]
            },
        },
        {"imagej": True, "resolution": (4, 4), "metadata": {"unit": "micron"}},
        {"resolution": (101600, 101600), "resolutionunit": "INCH"},
        {"description": APERIO.replace("0.499", "0,25"), **TILE},
    ],
    ids=["OME", "ImageJ", "inches", "decimal comma"],
)
def test_pixel_size_in_each_dialect(tmp_path, options):
    assert open_slide(write_tiff(tmp_path / "a.tif", PICTURE, None, **options)).mpp == 0.25


def test_philips_omitted_tiles_are_glass_and_padded_levels_keep_their_scale(tmp_path):
    picture = tissue(768, 1280, grain=8)
    picture[:256, :256] = 255
    spacing = '<Attribute Name="DICOM_PIXEL_SPACING">"{0}" "{0}"</Attribute>'.format
    levels = "".join(
        f'<DataObject ObjectType="PixelDataRepresentation">{spacing(0.00025 * 2**n)}</DataObject>'
        for n in range(3)
    )
    description = (
        '<?xml version="1.0"?><DataObject ObjectType="DPUfsImport">'
        '<Attribute Name="DICOM_MANUFACTURER">PHILIPS</Attribute>'
        f'<DataObject ObjectType="DPScannedImage">{spacing(0.00025)}{levels}</DataObject>'
        "</DataObject>"
    )
    with tifffile.TiffWriter(tmp_path / "a.tiff") as tiff:
        for n in range(3):
            level = cv2.resize(picture, None, fx=0.5**n, fy=0.5**n, interpolation=cv2.INTER_AREA)
            padded = np.pad(
                level,
                [(0, -side % 256) for side in level.shape[:2]] + [(0, 0)],
                constant_values=255,
            )
            tiles = [
                b"" if tile.min() == 255 else imagecodecs.jpeg8_encode(tile, 95)
                for tile in tiles_of(padded)
            ]
            tiff.write(
                iter(tiles),
                shape=padded.shape,
                dtype="uint8",
                compression="jpeg",
                software="Philips DP v1.0",
                description=f"level={n}" if n else description,
                subfiletype=int(n > 0),
                metadata=None,
                **TILE,
            )
    slide = open_slide(tmp_path / "a.tiff")
    assert (slide.mpp, [level.downsample for level in slide.pyramid.levels]) == (0.25, [1, 2, 4])
    for n in range(3):
        expected = cv2.resize(picture, None, fx=0.5**n, fy=0.5**n, interpolation=cv2.INTER_AREA)
        assert difference(read_whole(tmp_path / "a.tiff", 0.25 * 2**n), expected) < 3


def test_an_omitted_tile_in_any_other_tiff_is_damage(tmp_path):
    tiles = [b"", *(imagecodecs.jpeg8_encode(tile) for tile in tiles_of(PICTURE)[1:])]
    with pytest.raises(InputError, match="the tile is missing"):
        read_whole(write_encoded(tmp_path / "a.tif", tiles))


@pytest.mark.parametrize(
    ("stored", "options", "cause"),
    [
        (PICTURE[..., 0], {}, "greyscale, fluorescence"),
        (np.stack([PICTURE] * 4), {"metadata": {"axes": "ZYXS"}}, "stack of 4 planes"),
        (PICTURE.astype(np.float32), {"photometric": "rgb"}, "float32 samples"),
    ],
)
def test_what_is_no_colour_slide_is_refused(tmp_path, stored, options, cause):
    with pytest.raises(InputError, match=cause):
        open_slide(write_tiff(tmp_path / "a.tif", stored, **options))


def test_a_second_scene_is_never_skipped(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as tiff:
        tiff.write(PICTURE, **TILE)
        tiff.write(PICTURE[:300], **TILE)
    with pytest.raises(InputError, match="2 separate images"):
        open_slide(tmp_path / "a.ome.tif")


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_transparent_is_glass(tmp_path, name):
    rgba = np.dstack([PICTURE, np.full(PICTURE.shape[:2], 255, np.uint8)])
    rgba[:100] = 0
    Image.fromarray(rgba).save(tmp_path / name)
    pixels = read_whole(tmp_path / name)
    assert (pixels[:100] == 255).all()
    np.testing.assert_array_equal(pixels[100:], PICTURE[100:])


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_palette(tmp_path, name):
    Image.fromarray(PICTURE).quantize().save(tmp_path / name)
    assert difference(read_whole(tmp_path / name), PICTURE) < 1.5


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
def test_sixteen_bit_files_that_fill_only_some_bits(tmp_path, bits):
    samples = np.rint(PICTURE * ((2**bits - 1) / 255)).astype(np.uint16)
    cv2.imwrite(tmp_path / "a.png", samples[..., ::-1])
    for path in (tmp_path / "a.png", write_tiff(tmp_path / "a.tif", samples, **TILE)):
        np.testing.assert_array_equal(read_whole(path), PICTURE)


@pytest.mark.parametrize("options", [{}, {"progressive": True}])
def test_exif_rotation(tmp_path, options):
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(np.rot90(PICTURE)).save(tmp_path / "a.jpg", exif=exif, quality=95, **options)
    assert difference(read_whole(tmp_path / "a.jpg"), PICTURE) < 3


@pytest.mark.parametrize("name", ["a.jpg", "a.png"])
def test_a_truncated_photograph_is_damage(tmp_path, name):
    path = tmp_path / name
    Image.fromarray(PICTURE).save(path)
    path.write_bytes(path.read_bytes()[:-4000])
    with pytest.raises(InputError, match="damaged"):
        read_whole(path)


def test_a_huge_photograph_is_refused_unread(tmp_path):
    path = tmp_path / "a.bmp"
    Image.new("RGB", (4, 4)).save(path)
    content = bytearray(path.read_bytes())
    content[18:26] = struct.pack("<ii", 40_000, 40_000)
    path.write_bytes(content)
    with pytest.raises(InputError, match="too large"):
        open_slide(path)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_icc_profile_is_applied(tmp_path, name):
    profile = imagecodecs.cms_profile("adobergb")
    stored = imagecodecs.cms_transform(
        PICTURE, imagecodecs.cms_profile("srgb"), profile, colorspace="rgb", outcolorspace="rgb"
    )
    Image.fromarray(stored).save(tmp_path / name, icc_profile=profile)
    assert difference(read_whole(tmp_path / name), PICTURE) < 1 < difference(stored, PICTURE)


def test_one_bad_tile_does_not_poison_openslide(tmp_path):
    path = tmp_path / "a.tif"
    write_slide(path, tissue(1024, 1024), 0.5)
    spoil_tile(path, 0, 0)
    level = open_vendor_format(path).levels[0]
    with pytest.raises(DamageError):
        level.decode(0, 0, 1)
    np.testing.assert_array_equal(
        level.decode(1, 1, 1), open_slide(path).read(Box(512, 512, 512, 512))
    )


@pytest.fixture
def deepzoom(tmp_path):
    zoom = DeepZoomGenerator(openslide.ImageSlide(Image.fromarray(PICTURE)), 254, 1)
    (tmp_path / "HE.dzi").write_text(zoom.get_dzi("png"))
    for level, (columns, rows) in enumerate(zoom.level_tiles):
        folder = tmp_path / "HE_files" / str(level)
        folder.mkdir(parents=True)
        for place in np.ndindex(columns, rows):
            zoom.get_tile(level, place).save(folder / "{}_{}.png".format(*place))
    return tmp_path / "HE.dzi"


def test_deepzoom_from_a_disk_and_over_http(deepzoom):
    np.testing.assert_array_equal(read_whole(deepzoom), PICTURE)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=deepzoom.parent)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        pixels = read_whole(f"http://127.0.0.1:{server.server_port}/HE.dzi")
        server.shutdown()
    np.testing.assert_array_equal(pixels, PICTURE)


def test_a_deepzoom_size_may_have_a_fraction(deepzoom):
    height = len(PICTURE)
    deepzoom.write_text(deepzoom.read_text().replace(f'Height="{height}"', f'Height="{height}.4"'))
    assert f"{height}.4" in deepzoom.read_text()
    np.testing.assert_array_equal(read_whole(deepzoom), PICTURE)


def test_a_missing_deepzoom_tile_is_damage_and_changes_the_fingerprint(deepzoom):
    before = slide_fingerprint(deepzoom)
    (deepzoom.parent / "HE_files/10/1_1.png").unlink()
    assert slide_fingerprint(deepzoom) != before
    with pytest.raises(InputError, match=r"1_1\.png is missing"):
        read_whole(deepzoom)


def test_a_folder_lists_each_slide_once_and_overlooks_none(deepzoom):
    folder = deepzoom.parent
    (folder / "deeper").mkdir()
    for name in ("deeper/B.SVS", "c.isyntax", "._HE.dzi", "notes.docx"):
        shutil.copy(deepzoom, folder / name)
    assert {path.name for path in slides_in(folder)} == {"HE.dzi", "B.SVS", "c.isyntax"}
    with pytest.raises(InputError, match="export it as a tiled TIFF"):
        open_slide(folder / "c.isyntax")


def test_whatever_looks_like_a_slide_is_read_or_refused_with_its_cause(tmp_path, deepzoom):
    deepzoom.unlink()
    folder = deepzoom.parent
    (folder / "mirax").mkdir()
    for name in ("mirax/Slidedat.ini", "lone.mrxs", "a.heic", "b.svs.gz"):
        (folder / name).write_text("stand-in")
    Image.fromarray(PICTURE).save(folder / "c.jfif")
    write_tiff(folder / "scan 1.5", PICTURE)
    with zipfile.ZipFile(folder / "scans.zip", "w") as archive:
        archive.writestr("d.svs", "")
    causes = {
        "HE_files": "HE.dzi must lie beside it",
        "mirax": "mirax.mrxs must lie beside it",
        "lone.mrxs": "lacks its folder lone/",
        "a.heic": "export it",
        "b.svs.gz": "unpack it",
        "scans.zip": "unpack it",
    }
    assert {path.name for path in slides_in(folder)} >= {*causes, "c.jfif", "scan 1.5"}
    for name, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            open_slide(folder / name)
    assert (
        max(difference(read_whole(folder / name), PICTURE) for name in ("c.jfif", "scan 1.5")) < 4
    )
