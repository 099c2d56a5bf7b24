"""From whatever a file stores to 8-bit sRGB on a white background."""

import io
from collections.abc import Callable

import cv2
import numpy as np
from PIL import Image, ImageCms

from mucosa.libs.arrays import Array, Rgb

# The optical density of each pixel value, against the glass of a usual scan.
GLASS = 245
DENSITY = np.log(GLASS / np.arange(256).clip(4)).astype(np.float32)
Gains = tuple[float, float, float]
NO_GAINS: Gains = 1.0, 1.0, 1.0
BRIGHTEST_SHARE = 0.005
# Stain and flare take out green. Only a lamp leaves less red or blue than this share of it.
LEAST_OF_GREEN = 0.98
DIMMEST_GLASS = 205


def white_balance(picture: Rgb) -> Gains:
    """Returns the gains that undo a tinted or dim lamp, judged by the brightest pixels."""
    pixels = picture.reshape(-1, 3)[:: 1 + picture.size // 900_000]
    brightness = pixels.sum(1, dtype=int)
    white = np.median(pixels[brightness >= np.quantile(brightness, 1 - BRIGHTEST_SHARE)], axis=0)
    is_dim = white.max() < DIMMEST_GLASS
    # With less than a third of the light in any colour, this is no picture of a lit slide.
    if white.min() < GLASS / 3 or not (is_dim or white.min() < LEAST_OF_GREEN * white[1]):
        return NO_GAINS
    red, green, blue = ((GLASS if is_dim else white.max()) / white).round(3).tolist()
    return red, green, blue


def balanced(pixels: Rgb, gains: Gains) -> Rgb:
    if gains == NO_GAINS or not pixels.size:
        return pixels
    table = np.rint(np.arange(256)[:, None, None] * gains).clip(0, 255).astype(np.uint8)
    return cv2.LUT(pixels, table)


def white_level(brightest: int) -> int:
    """Cameras of 10 to 14 bits fill only part of a 16-bit file's range, and seldom say so."""
    return (1 << max(8, brightest.bit_length())) - 1


def to_rgb(samples: Array, white: int = 255) -> Rgb:
    """`samples` are RGB or RGBA from 0 to `white`. What is transparent becomes glass."""
    if white != 255 or samples.dtype != np.uint8:
        samples = np.clip(samples * np.float32(255 / white) + 0.5, 0, 255).astype(np.uint8)
    if samples.shape[2] == 3:
        return samples
    if samples[..., 3].min() == 255:
        return cv2.cvtColor(samples, cv2.COLOR_RGBA2RGB)
    image = Image.fromarray(samples)
    return np.asarray(Image.alpha_composite(Image.new("RGBA", image.size, "white"), image))[..., :3]


def srgb_converter(icc_profile: bytes | None) -> Callable[[Rgb], Rgb] | None:
    """None where the profile changes nothing, so that such files pay nothing."""
    if not icc_profile:
        return None
    source = ImageCms.ImageCmsProfile(io.BytesIO(icc_profile))
    transform = ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), "RGB", "RGB")

    def convert(pixels: Rgb) -> Rgb:
        return np.array(transform.apply(Image.fromarray(pixels)))

    probe = np.mgrid[:256:51, :256:51, :256:51].reshape(3, 36, 6).T.astype(np.uint8)
    return convert if np.abs(convert(probe).astype(int) - probe).max() > 1 else None
