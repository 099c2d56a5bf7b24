"""Measures the stain, nuclear size, sharpness and compression of a slide's tissue."""

import cv2
import numpy as np

from mucosa.libs.arrays import Array, Mask, Rgb
from mucosa.libs.domain_shift import Appearance
from mucosa.libs.slides.colour import DENSITY
from mucosa.libs.slides.geometry import Box
from mucosa.libs.slides.slide import Slide

MAX_SAMPLES = 12
SAMPLE_PX = 160
SAMPLE_MPP = 0.5
JPEG_BLOCK_PX = 8
# Nuclei are compared with Gaussians of these widths, in a sample's pixels.
BLOB_SIGMAS = 1.2 * 2 ** (np.arange(8) / 2)


def measure_appearance(
    slide: Slide, tissue: Mask, downsample: float, step: float | None = None
) -> Appearance:
    """Returns the measures of appearance, taken on small samples of the tissue.

    Each pixel of the `tissue` mask is `downsample` level-0 pixels wide. For a model that knows no
    scale, `step` gives the width of a sample's pixels in level-0 pixels. The result is empty if
    there is no room for a sample.
    """
    size_key = "grain" if step else "nuclear_size"
    step = step or SAMPLE_MPP / slide.mpp
    # Samples are taken well inside the tissue, wherever it is thick enough.
    to_edge = cv2.distanceTransform(np.pad(tissue, 1).view(np.uint8), cv2.DIST_C, 3)[1:-1, 1:-1]
    sample_side = SAMPLE_PX * step / downsample
    interior = tissue & (to_edge >= min(sample_side / 2, to_edge.max() / 2))
    candidates = np.argwhere(interior)[:, ::-1]  # (x, y)
    if not len(candidates):
        return {}
    count = min(MAX_SAMPLES, 1 + int(2 * tissue.sum() / sample_side**2))
    # Steps of the golden ratio never fall into line with the rows of the mask.
    chosen = (np.arange(1, count + 1) * 0.618034 % 1 * len(candidates)).astype(int)
    centres = ((candidates[chosen] + 0.5) * downsample).tolist()

    def read(scale: float) -> list[Rgb]:
        bounds = slide.bounds().scaled(1 / scale).grown(-1)
        boxes = (
            Box.around(x / scale, y / scale, SAMPLE_PX).intersection(bounds) for x, y in centres
        )
        return [
            slide.read_downsampled(box, scale)[0]
            for box in boxes
            if min(box.width, box.height) > 2 * JPEG_BLOCK_PX
        ]

    samples = read(step)
    if not samples:
        return {}
    return _measure_stain(samples) | {
        "blockiness": _blockiness(read(1.0)),
        size_key: _nuclear_size(samples),
        "sharpness": float(np.median([_sharpness(sample) for sample in samples])),
    }


def _measure_stain(samples: list[Rgb]) -> Appearance:
    """Returns the stain's depth and hues.

    Hues are the densities of red and of blue over that of green, which both stains absorb.
    """
    pixels = np.vstack([sample[::4, ::4].reshape(-1, 3) for sample in samples])
    red, green, blue = DENSITY[pixels].clip(1e-3).T
    depth = float(np.quantile(green, 0.75))
    stained = green >= depth / 2
    reddest, bluest = np.quantile((red / green)[stained], [0.05, 0.95]).tolist()
    yellowness = float(np.median((blue / green)[stained]))
    return {"depth": depth, "eosin": reddest, "haematoxylin": bluest, "yellowness": yellowness}


def _blockiness(samples: list[Rgb]) -> float:
    """Returns how much larger the steps between pixels are at the borders of JPEG's blocks."""
    ratios = []
    for sample in samples:
        steps = np.abs(np.diff(sample[..., 1].astype(np.int16), axis=1)).mean(0) + 0.1
        by_phase = [steps[phase::JPEG_BLOCK_PX].mean() for phase in range(JPEG_BLOCK_PX)]
        ratios.append(max(by_phase) / np.median(by_phase))
    return float(np.median(ratios or [1]))


def _sharpness(sample: Rgb) -> float:
    """Returns the detail at two pixels over that at eight, since the finest is mostly noise."""
    green = cv2.extractChannel(sample, 1)
    shrunk = (
        cv2.resize(green, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        for scale in (0.5, 0.125)
    )
    fine, coarse = (np.abs(cv2.Laplacian(picture, cv2.CV_32F)).mean() for picture in shrunk)
    return float(fine / (coarse + 1))


def _nuclear_size(samples: list[Rgb]) -> float:
    """Returns the width, in microns, of the dark round blobs that stand out most."""
    red_densities = (DENSITY[sample[..., 0]] for sample in samples)
    strengths = np.mean([_blob_strengths(density) for density in red_densities], axis=0)
    weights = (strengths / (strengths.max() or 1)) ** 8 + 1e-9
    sigma_px = np.exp(np.average(np.log(BLOB_SIGMAS), weights=weights))
    return float(2 * np.sqrt(2) * sigma_px * SAMPLE_MPP)


def _blob_strengths(density: Array) -> list[float]:
    """Returns the strength of blobs at each scale, from the determinant of the Hessian.

    Fibres and edges hardly raise it.
    """
    strengths = []
    shrink = 1
    for sigma in BLOB_SIGMAS:
        if sigma / shrink > 4 and min(density.shape) > 8:
            density = cv2.resize(density, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
            shrink *= 2
        smooth = cv2.GaussianBlur(density, (0, 0), sigma / shrink)
        xx, yy = (cv2.Sobel(smooth, -1, *order, ksize=1)[::2, ::2] for order in ((2, 0), (0, 2)))
        xy = cv2.Sobel(smooth, -1, 1, 1, scale=0.25)[::2, ::2]
        response = np.where(xx < 0, np.sqrt((xx * yy - xy * xy).clip(0)), 0)
        strengths.append(float(np.quantile(response, 0.99)) * (sigma / shrink) ** 2)
    return strengths
