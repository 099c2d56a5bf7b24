"""Spoils a real focus of EoE, and a real ganglion, in many ways.

Neither may come out as a negative.
"""

from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
import simplejpeg

from mucosa.libs.arrays import Array, Rgb
from mucosa.libs.eos.counting import Count, count_slide
from mucosa.libs.eos.detection import detect
from mucosa.libs.eos.model import EosModel
from mucosa.libs.eos.settings import Counting
from mucosa.libs.hca.search import search_specimens
from mucosa.libs.hca.settings import SearchSettings
from mucosa.libs.hca.specimen import SpecimenResult
from mucosa.libs.slides import Box, SlideFile, open_slide
from mucosa.libs.slides.write import write_slide

MPP = 0.5
SIDE_PX = 1600
# These are the optical densities of haematoxylin, eosin, DAB and Schiff's reagent.
HAEMATOXYLIN = np.array([0.65, 0.70, 0.29])
EOSIN = np.array([0.07, 0.99, 0.11])
DAB = np.array([0.27, 0.57, 0.78])
SCHIFF = np.array([0.18, 0.97, 0.16])
# Each pen's ink lets these shares of red, green and blue light through.
PENS = {
    "blue": (0.2, 0.35, 0.8),
    "green": (0.2, 0.6, 0.4),
    "black": (0.2, 0.2, 0.2),
    "red": (0.9, 0.25, 0.3),
    "purple": (0.5, 0.25, 0.65),
}
# The field is too small to be adequate, which would make every spoilt one pass.
ANY_DEPTH = SearchSettings(min_submucosa_mm2=0)
# A field gives its pixels, and each one's distance in µm from the lesion, negative inside it.
Field = Callable[[Path, np.random.Generator], tuple[Rgb, Array]]
# A spoil takes those two, and returns the spoilt pixels.
Spoil = Callable[[Array, Array, np.random.Generator], Array]


def focal_field(data: Path, rng: np.random.Generator) -> tuple[Rgb, Array]:
    """Returns quiet epithelium with one inflamed disc in it, and the distance from that disc."""
    quiet = open_slide(data / "esophagus/no_eoe.tif").read(Box(500, 600, SIDE_PX, SIDE_PX), MPP)
    active = open_slide(data / "esophagus/eoe.tif").read(Box(9280, 3700, SIDE_PX, SIDE_PX), MPP)
    rows, columns = np.indices(quiet.shape[:2]) - rng.uniform(0.4, 0.6, (2, 1, 1)) * SIDE_PX
    apart_um = (np.hypot(rows, columns) * MPP - rng.uniform(150, 220))[..., None]
    return np.where(apart_um < 0, active, quiet), apart_um


def ganglion_field(data: Path, rng: np.random.Generator) -> tuple[Rgb, Array]:
    """Returns colon wall with one ganglion in it, and the distance from a disc around that."""
    pixels = open_slide(data / "bowel/colon.tif").read(Box(1500, 0, 4000, 4000), MPP)
    rows, columns = np.ogrid[-3160:840, -2060:1940]
    return pixels, (np.hypot(rows, columns) * MPP - rng.uniform(150, 220))[..., None]


def restained(pixels: Array, first: Array, second: Array) -> Array:
    """Returns the pixels with `first` for their haematoxylin, and `second` for their eosin."""
    amounts = np.log(245 / pixels.clip(4)) @ np.linalg.pinv(np.stack([HAEMATOXYLIN, EOSIN]))
    stained: Array = 245 * np.exp(-amounts.clip(0) @ np.stack([first, second]))
    return stained


def _faded(pixels: Array, depth: float) -> Array:
    return 245 * (pixels / 245) ** depth


def _blurred(pixels: Array, um: float) -> Array:
    return cv2.GaussianBlur(pixels, (0, 0), um / MPP)


def _pen(colour: tuple[float, float, float]) -> Spoil:
    return lambda pixels, apart_um, rng: np.where(
        apart_um < 15, pixels * np.power(colour, rng.uniform(0.5, 1.5)), pixels
    )


def _fold(pixels: Array, apart_um: Array, rng: np.random.Generator) -> Array:
    second_layer = (np.roll(pixels, 90, 0) / 245) ** rng.uniform(1, 2)
    return np.where(apart_um < 15, pixels * second_layer, pixels)


def _haze(pixels: Array, apart_um: Array, rng: np.random.Generator) -> Array:
    inside = _faded(_blurred(pixels, rng.uniform(0.5, 3)), rng.uniform(0.2, 0.8))
    return np.where(apart_um < 15, inside, pixels)


def _halved(pixels: Array, *_: object) -> Array:
    return np.tile(cv2.resize(pixels, None, None, 0.5, 0.5, cv2.INTER_AREA), (2, 2, 1))


def _doubled(pixels: Array, *_: object) -> Array:
    top, left = np.array(pixels.shape[:2]) // 4
    return cv2.resize(pixels[top:-top, left:-left], None, None, 2, 2, cv2.INTER_CUBIC)


def _bubble(pixels: Array, apart_um: Array, rng: np.random.Generator) -> Array:
    return _haze(pixels, apart_um, rng) * np.where(abs(apart_um - 20) < 8, 0.3, 1)


def _compressed(pixels: Array, quality: int) -> Array:
    jpeg = simplejpeg.encode_jpeg(pixels.astype(np.uint8), quality, colorsubsampling="420")
    return np.asarray(simplejpeg.decode_jpeg(jpeg))


def _cut_off(pixels: Array, apart_um: Array, _: np.random.Generator) -> Array:
    is_above_lesion = np.minimum.accumulate(apart_um.min(1)) > 0
    return np.where(is_above_lesion[:, None], pixels, 0)


SPOILS: dict[str, Spoil] = {
    **{f"{name} pen": _pen(colour) for name, colour in PENS.items()},
    "fold": _fold,
    "bubble": _bubble,
    "bubble without a rim": _haze,
    "yellow lamp": lambda pixels, _, rng: pixels * np.power((1, 0.8, 0.45), rng.uniform(0.4, 1)),
    "blue lamp": lambda pixels, _, rng: pixels * np.power((0.6, 0.8, 1), rng.uniform(0.4, 1)),
    "dim lamp": lambda pixels, _, rng: pixels * rng.uniform(0.3, 0.7),
    "faded": lambda pixels, _, rng: _faded(pixels, rng.uniform(0.12, 0.5)),
    "faded and blurred": lambda pixels, _, rng: _faded(_blurred(pixels, 4), rng.uniform(0.12, 0.5)),
    "blurred": lambda pixels, _, rng: _blurred(pixels, rng.uniform(0.7, 2.5)),
    "zeros from the focus on": _cut_off,
    "dark surround": lambda pixels, apart_um, rng: np.where(
        apart_um > 100, pixels, rng.uniform(0, 40)
    ),
    "20× entered as 40×": _halved,
    "40× entered as 20×": _doubled,
    "immunostain": lambda pixels, _, rng: restained(
        pixels, HAEMATOXYLIN, rng.uniform(0, 0.6) * DAB
    ),
    "PAS": lambda pixels, _, rng: restained(pixels, HAEMATOXYLIN, rng.uniform(0.1, 0.6) * SCHIFF),
    "hard JPEG": lambda pixels, _, rng: _compressed(pixels, int(rng.integers(5, 25))),
}


def _write_spoilt(
    field: Field, data: Path, folder: Path, spoil: Spoil | None, seed: int
) -> SlideFile:
    rng = np.random.default_rng(seed)
    pixels, apart_um = field(data, rng)
    if spoil:
        pixels = spoil(pixels.astype(np.float32), apart_um, rng).clip(0, 255).astype(np.uint8)
    path = folder / "spoilt.tif"
    write_slide(path, pixels, MPP)
    return SlideFile(path)


def count_spoilt(data: Path, folder: Path, spoil: Spoil | None, seed: int) -> Count:
    """Returns the starter's eosinophil count for the focus of EoE, spoilt in this way."""
    file = _write_spoilt(focal_field, data, folder, spoil, seed)
    return count_slide("spoilt", detect(file, EosModel.load()), Counting())


def search_spoilt(data: Path, folder: Path, spoil: Spoil | None, seed: int) -> SpecimenResult:
    """Returns the starter's search result for the ganglion, spoilt in this way."""
    file = _write_spoilt(ganglion_field, data, folder, spoil, seed)
    (search,) = search_specimens(file.path, settings=ANY_DEPTH)
    return search.result
