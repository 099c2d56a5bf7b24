"""Reads a plain photograph as a pyramid with one level of one tile."""

import io

import imagecodecs
import numpy as np
from PIL import ExifTags, Image, ImageOps

from mucosa.libs.arrays import Rgb
from mucosa.libs.errors import InputError
from mucosa.libs.io.files import Location
from mucosa.libs.slides.codecs import decode_jpeg
from mucosa.libs.slides.colour import to_rgb, white_level
from mucosa.libs.slides.pyramid import DamageError, Level, Pyramid

# These EXIF orientations swap the width and the height.
QUARTER_TURNS = {5, 6, 7, 8}
PNG_BIT_DEPTH_AT = 24  # byte offset


def open_photo(path: Location) -> Pyramid:
    """Returns a photograph's pyramid, without decoding its pixels.

    A photograph's dots per inch describe paper, so it never states a pixel size.
    """
    try:
        with path.open("rb") as file, Image.open(file) as image:
            is_turned = image.getexif().get(ExifTags.Base.Orientation) in QUARTER_TURNS
    except Image.DecompressionBombError as error:
        raise InputError(f"{path.name} is too large ({error}); save it as a tiled TIFF") from error
    if Image.getmodebase(image.mode) == "L":
        raise InputError(f"{path.name} is greyscale or fluorescence; H&E in colour is needed")
    width, height = image.size[::-1] if is_turned else image.size
    level = Level(width, height, 1, width, height, lambda *_: decode_picture(path.read_bytes()))
    profile = None if image.mode == "CMYK" else image.info.get("icc_profile")
    return Pyramid(image.format or "photograph", [level], icc_profile=profile)


def decode_picture(data: bytes) -> Rgb:
    """Returns an image file's pixels, turned upright. Raises `DamageError` if it is damaged."""
    try:
        image: Image.Image = Image.open(io.BytesIO(data))
        if image.format in {"JPEG", "MPO"}:
            # Pillow hides libjpeg's warnings.
            metadata = image.info
            image = Image.fromarray(decode_jpeg(data))
            image.info = metadata
        elif (
            image.format == "PNG" and data[PNG_BIT_DEPTH_AT] == 16 and image.mode.startswith("RGB")
        ):
            # Pillow would keep only the upper byte, which holds little of a camera's 12 bits.
            samples = imagecodecs.png_decode(data)
            metadata = image.info
            white = white_level(int(samples[..., :3].max()))
            image = Image.fromarray(to_rgb(samples, white))
            image.info = metadata
        image = ImageOps.exif_transpose(image)
        return to_rgb(np.asarray(image.convert("RGBA" if image.has_transparency_data else "RGB")))
    except (OSError, SyntaxError, imagecodecs.PngError) as error:
        raise DamageError(str(error)) from error
