"""Decodes tiles, and refuses damaged ones, for which most decoders silently return wrong pixels."""

import re
import struct

import cv2
import imagecodecs
import numpy as np
import simplejpeg
from PIL import Image

from mucosa.libs.arrays import Array, Rgb
from mucosa.libs.slides.pyramid import DamageError

START_MARKER = b"\xff\xd8"
END_MARKER = b"\xff\xd9"
# This Adobe segment says "no colour transform". The stream's own markers outrank it.
STORED_AS_RGB = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00\x00"
# This matches a bare JPEG 2000 codestream as scanners write it (ISO 15444-1, annex A).
COARSE_FIRST = re.compile(
    rb"""\xff\x4f \xff\x51 \x00\x2f ..
    (?P<size>.{8}) \x00{8} (?P<tile>(?P=size)) \x00{8} \x00\x03 .{9}  # one tile, three components
    (?P<style>\xff\x52) \x00 (?P<length>.) (?P<precincts>[\x00\x01])
    (?: \x00\x00\x01 | [\x01\x02].. )  # one quality layer, or in order of resolution
    . (?P<levels>.)""",
    re.DOTALL | re.VERBOSE,
)


def decode_jpeg(data: bytes, shrink: int = 1, *, tagged_rgb: bool = False) -> Rgb:
    """Decodes a JPEG at 1/`shrink` of its size. Any warning from libjpeg raises `DamageError`.

    `tagged_rgb` says that the TIFF around it claims that its channels are RGB, and not YCbCr.
    """
    try:
        if shrink == 1 and not tagged_rgb:
            return np.asarray(simplejpeg.decode_jpeg(data, strict=True))
        height, width, _, subsampling = simplejpeg.decode_jpeg_header(data)
        # Only YCbCr is ever subsampled, whatever the TIFF tag claims.
        if tagged_rgb and subsampling == "444":
            data = START_MARKER + STORED_AS_RGB + data[2:]
        pixels: Rgb = simplejpeg.decode_jpeg(
            data, min_height=-(-height // shrink), min_width=-(-width // shrink), strict=True
        )
    except ValueError as error:
        raise DamageError(str(error)) from error
    return pixels


def with_tables(tile: bytes, tables: bytes | None) -> bytes:
    """Returns a whole JPEG, made from a TIFF tile and the tables that its level shares."""
    return tables.removesuffix(END_MARKER) + tile.removeprefix(START_MARKER) if tables else tile


def decode_jpeg2000(data: bytes, shrink: int = 1, *, ycbcr: bool = False) -> Array:
    """Decodes a JPEG 2000 tile at 1/`shrink` of its size. With `ycbcr`, it is converted to RGB."""
    smaller = _without_finest_detail(data, shrink) if shrink > 1 else data
    pixels: Array = imagecodecs.jpeg2k_decode(smaller or data)
    if not smaller:
        size = [-(-side // shrink) for side in pixels.shape[1::-1]]
        pixels = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
    # The decoder converts subsampled colour itself. Byte 46 is the second component's x step.
    if ycbcr and data.startswith(b"\xff\x4f") and data[46] == 1:
        return np.asarray(Image.frombytes("YCbCr", pixels.shape[1::-1], pixels).convert("RGB"))
    return pixels


def _without_finest_detail(data: bytes, shrink: int) -> bytes | None:
    """Returns the codestream patched to decode at 1/`shrink` of its size, or None if it cannot be.

    A codestream that has its coarse wavelets first decodes as a smaller picture if its header says
    so. Pillow can decode at a reduced size too, but holds the interpreter's lock while it does.
    """
    header = COARSE_FIRST.match(data)
    halvings = shrink.bit_length() - 1
    if not (
        header and header["levels"][0] >= halvings and _has_one_style(data, header.start("style"))
    ):
        return None
    width, height = struct.unpack(">II", header["size"])
    patched = bytearray(data)
    size = struct.pack(">II", -(-width // shrink), -(-height // shrink))
    patched[slice(*header.span("size"))] = patched[slice(*header.span("tile"))] = size
    patched[header.start("levels")] -= halvings
    if header["precincts"][0]:  # The coding style then ends in a byte for each level.
        end = header.start("style") + 2 + header["length"][0]
        patched[header.start("length")] -= halvings
        del patched[end - halvings : end]
    return bytes(patched)


def _has_one_style(data: bytes, at: int) -> bool:
    """Returns whether only quantisation, comments and the tile's start follow the style at `at`."""
    while True:
        at += 2 + int.from_bytes(data[at + 2 : at + 4])
        marker = data[at : at + 2].hex()
        if marker not in {"ff5c", "ff5d", "ff64", "ff90"}:
            return marker == "ff93"


def require_end_marker(data: bytes) -> None:
    """Raises `DamageError` unless a JPEG or JPEG 2000 tile ends in its end marker."""
    # Writers pad a tile to a word boundary.
    if END_MARKER not in data[-9:]:
        raise DamageError("the tile has no end marker: it is cut short or zeroed")
