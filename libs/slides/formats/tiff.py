"""Finds the pyramid in a file of the TIFF family, and refuses what would be read wrongly."""

import struct
import weakref
from pathlib import Path

import tifffile
import tiffslide
from tifffile import PHOTOMETRIC, TiffFile, TiffPageSeries

from mucosa.libs.errors import InputError
from mucosa.libs.io.files import Location
from mucosa.libs.slides.formats.tiff_scale import downsamples, stated_mpp
from mucosa.libs.slides.formats.tiff_tiles import TiffTiles
from mucosa.libs.slides.pyramid import Pyramid
from mucosa.libs.slides.ranges import RangeReader

ASSOCIATED_IMAGES = ("label", "macro", "thumbnail", "overview")
COLOUR = {PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR, PHOTOMETRIC.PALETTE}

# What tifffile logs about a broken file is raised here as an error that names the file.
tifffile.logger().disabled = True


def open_tiff(path: Location) -> Pyramid:
    """Returns a TIFF's pyramid. Leica, Ventana and Hamamatsu files are passed to OpenSlide."""
    ranges = None if isinstance(path, Path) else RangeReader(path)
    file = ranges.open_for_headers() if ranges else path.open("rb")
    # OME metadata can name any other file, which would then be read in this one's place.
    slide = tiffslide.TiffSlide(file, tifffile_options={"_multifile": False})  # type: ignore[arg-type]
    tiff = slide.ts_tifffile
    weakref.finalize(slide, file.close)
    tiff.filehandle.set_lock(True)
    first = tiff.pages.first
    description = first.tags.valueof("ImageDescription")
    if isinstance(description, bytes):
        # One stray byte would otherwise hide the scanner's name and the pixel size.
        first.description = description.decode(errors="replace")
    if tiff.is_scn or tiff.is_bif or tiff.is_ndpi:
        from mucosa.libs.slides.formats.vendor import open_vendor_format

        return open_vendor_format(path)

    if first.software.startswith("MedScan"):  # Trestle's tiles overlap.
        raise InputError(f"{path.name} is a Trestle slide; export it as a tiled TIFF")
    _require_untruncated(tiff, path.name)
    image = _only_image(tiff, path.name)
    _require_colour(image, path.name)
    readers = [
        TiffTiles(slide, level, ranges, omits_glass=tiff.is_philips) for level in image.levels
    ]
    if image.dtype == "uint16":
        white = readers[0].measure_white()
        for reader in readers:
            reader.white = white
    levels = [
        reader.level(downsample)
        for reader, downsample in zip(readers, downsamples(tiff, image), strict=True)
    ]
    kind = {"svs": "Aperio", "philips": "Philips TIFF", "ome": "OME-TIFF"}.get(image.kind, "TIFF")
    return Pyramid(
        f"{kind} ({tifffile.COMPRESSION(image.keyframe.compression).name})",
        levels,
        stated_mpp=stated_mpp(slide, image),
        icc_profile=image.keyframe.iccprofile,
    )


def _require_untruncated(tiff: TiffFile, name: str) -> None:
    size = tiff.filehandle.size
    # The last directory that could be read must be the last that was written.
    tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
    (unread_at,) = struct.unpack(tiff.tiff.offsetformat, tiff.filehandle.read(tiff.tiff.offsetsize))
    ends_at = unread_at + 1
    for page in (page for series in tiff.series for level in series.levels for page in level):
        if page is None:
            raise InputError(f"{name} lacks one of its planes; copy all of its files again")
        ends = map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))
        ends_at = max(ends_at, *ends)
    if ends_at > size:
        raise InputError(f"{name} is truncated: it ends at byte {size:,}; copy it again")


def _only_image(tiff: TiffFile, name: str) -> TiffPageSeries:
    """Returns the file's one image of the slide.

    A file with several scenes is refused, since reading only one would skip tissue in silence.
    """
    images = [
        series
        for series in tiff.series
        if not series.name.lower().startswith(ASSOCIATED_IMAGES) and not series.keyframe.is_reduced
    ] or tiff.series[:1]
    largest = max(images, key=lambda series: series.size)
    # Some writers add an unnamed preview, which unlike the slide is not tiled.
    scenes = [
        series
        for series in images
        if series.keyframe.is_tiled or not largest.keyframe.is_tiled or tiff.is_ome
    ]
    if len(scenes) > 1:
        raise InputError(f"{name} holds {len(scenes)} separate images; export each to its own file")
    return largest


def _require_colour(image: TiffPageSeries, name: str) -> None:
    page = image.keyframe
    three_planes = image.axes == "CYX" and image.shape[0] == 3
    if page.photometric not in COLOUR and not three_planes:
        raise InputError(f"{name} is greyscale, fluorescence or CMYK; H&E in RGB is needed")
    if len(image.pages) > 1 and not three_planes:
        raise InputError(f"{name} is a stack of {len(image.pages)} planes; export one of them")
    if image.dtype.name not in {"uint8", "uint16"}:
        raise InputError(f"{name} holds {image.dtype} samples; export it with 8 or 16 bits")
