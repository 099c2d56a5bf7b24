"""Converts the pixels that a file stores to 8-bit sRGB on a white background."""

import io
from collections.abc import Callable

import cv2
import numpy as np
from PIL import Image, ImageCms

from mucosa.libs.arrays import Array, Rgb

# This is the pixel value of bare glass in a usual scan.
GLASS_LEVEL = 245
# This table gives the optical density of each pixel value, relative to that glass.
DENSITY = np.log(GLASS_LEVEL / np.arange(256).clip(4)).astype(np.float32)
# A white balance multiplies red, green and blue by these factors.
Gains = tuple[float, float, float]
NO_GAINS: Gains = 1.0, 1.0, 1.0
# This share of a picture's pixels, the brightest, is taken to show the lamp's colour.
BRIGHTEST_SHARE = 0.005
# Stain and flare reduce green, so only a tinted lamp leaves red or blue below this share of green.
MIN_RATIO_TO_GREEN = 0.98
DIMMEST_GLASS = 205


def white_balance(picture: Rgb) -> Gains:
    """Returns the gains that undo a tinted or dim lamp, judged by the brightest pixels."""
    pixels = picture.reshape(-1, 3)[:: 1 + picture.size // 900_000]
    brightness = pixels.sum(1, dtype=int)
    white = np.median(pixels[brightness >= np.quantile(brightness, 1 - BRIGHTEST_SHARE)], axis=0)
    is_dim = white.max() < DIMMEST_GLASS
    is_tinted = white.min() < MIN_RATIO_TO_GREEN * white[1]
    # If any channel has less than a third of the usual light, the picture is not of a lit slide.
    if white.min() < GLASS_LEVEL / 3 or not (is_dim or is_tinted):
        return NO_GAINS
    target = GLASS_LEVEL if is_dim else white.max()
    red, green, blue = (target / white).round(3).tolist()
    return red, green, blue


def balanced(pixels: Rgb, gains: Gains) -> Rgb:
    """Returns the pixels with each channel multiplied by its white-balance gain."""
    if gains == NO_GAINS or not pixels.size:
        return pixels
    table = np.rint(np.arange(256)[:, None, None] * gains).clip(0, 255).astype(np.uint8)
    return cv2.LUT(pixels, table)


def white_level(brightest: int) -> int:
    """Returns the value of white at the smallest bit depth, 8 or more, that holds `brightest`.

    Cameras of 10 to 14 bits fill only part of a 16-bit file's range, and seldom say so.
    """
    return (1 << max(8, brightest.bit_length())) - 1


def to_rgb(samples: Array, white: int = 255) -> Rgb:
    """Converts RGB or RGBA samples that range from 0 to `white` to 8-bit RGB.

    Transparent pixels become white, like glass.
    """
    if white != 255 or samples.dtype != np.uint8:
        samples = np.clip(samples * np.float32(255 / white) + 0.5, 0, 255).astype(np.uint8)
    if samples.shape[2] == 3:
        return samples
    if samples[..., 3].min() == 255:
        return cv2.cvtColor(samples, cv2.COLOR_RGBA2RGB)
    image = Image.fromarray(samples)
    return np.asarray(Image.alpha_composite(Image.new("RGBA", image.size, "white"), image))[..., :3]


def srgb_converter(icc_profile: bytes | None) -> Callable[[Rgb], Rgb] | None:
    """Returns a function that converts pixels from an ICC profile to sRGB.

    It returns None if there is no profile or it changes nothing, so such files cost no extra time.
    """
    if not icc_profile:
        return None
    source = ImageCms.ImageCmsProfile(io.BytesIO(icc_profile))
    transform = ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), "RGB", "RGB")

    def convert(pixels: Rgb) -> Rgb:
        return np.array(transform.apply(Image.fromarray(pixels)))

    probe = np.mgrid[:256:51, :256:51, :256:51].reshape(3, 36, 6).T.astype(np.uint8)
    return convert if np.abs(convert(probe).astype(int) - probe).max() > 1 else None
