"""Tile decoders that refuse damaged data. Most decoders return wrong pixels for it in silence."""

import imagecodecs
import numpy as np
import simplejpeg
from PIL import Image

from mucosa.libs.arrays import Array, Rgb
from mucosa.libs.slides.pyramid import DamageError

START, END = b"\xff\xd8", b"\xff\xd9"
# An Adobe segment that says "no colour transform". The stream's own markers outrank it.
STORED_AS_RGB = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00\x00"


def decode_jpeg(data: bytes, shrink: int = 1, *, tagged_rgb: bool = False) -> Rgb:
    """Decodes at 1/`shrink` of the size. Any warning from libjpeg is damage."""
    try:
        height, width, _, subsampling = simplejpeg.decode_jpeg_header(data)
        # Only YCbCr is ever subsampled, whatever the TIFF tag claims.
        if tagged_rgb and subsampling == "444":
            data = START + STORED_AS_RGB + data[2:]
        pixels: Rgb = simplejpeg.decode_jpeg(
            data, min_height=-(-height // shrink), min_width=-(-width // shrink), strict=True
        )
    except ValueError as error:
        raise DamageError(str(error)) from error
    return pixels


def with_tables(tile: bytes, tables: bytes | None) -> bytes:
    """A whole JPEG from a TIFF tile and the tables that its level shares."""
    return tables.removesuffix(END) + tile.removeprefix(START) if tables else tile


def decode_jpeg2000(data: bytes, *, ycbcr: bool) -> Array:
    pixels: Array = imagecodecs.jpeg2k_decode(data)
    # The decoder converts subsampled colour itself. Byte 46 is the second component's x step.
    if ycbcr and data.startswith(b"\xff\x4f") and data[46] == 1:
        return np.asarray(Image.frombytes("YCbCr", pixels.shape[1::-1], pixels).convert("RGB"))
    return pixels


def require_end_marker(data: bytes) -> None:
    # Writers pad a tile to a word boundary.
    if END not in data[-9:]:
        raise DamageError("the tile has no end marker: it is cut short or zeroed")
