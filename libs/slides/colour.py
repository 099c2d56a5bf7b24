"""From whatever a file stores to 8-bit sRGB on a white background."""

import io
from collections.abc import Callable

import cv2
import numpy as np
from PIL import Image, ImageCms

from mucosa.libs.arrays import Array, Rgb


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
