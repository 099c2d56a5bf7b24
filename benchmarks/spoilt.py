"""Spoils a focus of EoE, and a ganglion, in many ways. Neither may come out as a negative."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
import simplejpeg

from benchmarks.bench import Bench, corpus_manifest
from mucosa.libs.arrays import Array, Rgb
from mucosa.libs.domain_shift import departures
from mucosa.libs.eos.counting import Count, count_slide
from mucosa.libs.eos.detection import detect
from mucosa.libs.eos.model import EosModel
from mucosa.libs.eos.settings import Counting
from mucosa.libs.hca.cascade import search_slide
from mucosa.libs.hca.model import load_model
from mucosa.libs.hca.settings import SearchSettings
from mucosa.libs.hca.specimen import SpecimenResult, judge_slides
from mucosa.libs.manifest import read_entries
from mucosa.libs.slides import Box, SlideFile, open_slide
from mucosa.libs.slides.tissue import appearance_of, find_tissue
from mucosa.libs.slides.write import write_slide

MPP, SIDE_PX, SEEDS = 0.5, 1600, range(4)
# The optical densities of haematoxylin, eosin, DAB and Schiff's reagent.
HAEMATOXYLIN, EOSIN = np.array([0.65, 0.70, 0.29]), np.array([0.07, 0.99, 0.11])
DAB, SCHIFF = np.array([0.27, 0.57, 0.78]), np.array([0.18, 0.97, 0.16])
PENS = {
    "blue": (0.2, 0.35, 0.8),
    "green": (0.2, 0.6, 0.4),
    "black": (0.2, 0.2, 0.2),
    "red": (0.9, 0.25, 0.3),
    "purple": (0.5, 0.25, 0.65),
}
# The field is too small to be adequate, which would make every spoilt one pass.
ANY_DEPTH = SearchSettings(min_submucosa_mm2=0)
Field = Callable[[Path, np.random.Generator], tuple[Rgb, Array]]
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
    amounts = np.log(245 / pixels.clip(4)) @ np.linalg.pinv(np.stack([HAEMATOXYLIN, EOSIN]))
    stained: Array = 245 * np.exp(-amounts.clip(0) @ np.stack([first, second]))
    return stained


def _faded(pixels: Array, depth: float) -> Array:
    return 245 * (pixels / 245) ** depth


def _blurred(pixels: Array, um: float) -> Array:
    return cv2.GaussianBlur(pixels, (0, 0), um / MPP)


def _pen(colour: tuple[float, float, float]) -> Spoil:
    return lambda p, apart, rng: np.where(
        apart < 15, p * np.power(colour, rng.uniform(0.5, 1.5)), p
    )


def _haze(pixels: Array, apart_um: Array, rng: np.random.Generator) -> Array:
    inside = _faded(_blurred(pixels, rng.uniform(0.5, 3)), rng.uniform(0.2, 0.8))
    return np.where(apart_um < 15, inside, pixels)


def _doubled(pixels: Array, *_: object) -> Array:
    top, left = np.array(pixels.shape[:2]) // 4
    return cv2.resize(pixels[top:-top, left:-left], None, None, 2, 2, cv2.INTER_CUBIC)


def _bubble(pixels: Array, apart_um: Array, rng: np.random.Generator) -> Array:
    return _haze(pixels, apart_um, rng) * np.where(abs(apart_um - 20) < 8, 0.3, 1)


def _compressed(pixels: Array, quality: int) -> Array:
    jpeg = simplejpeg.encode_jpeg(pixels.astype(np.uint8), quality, colorsubsampling="420")
    return np.asarray(simplejpeg.decode_jpeg(jpeg))


def _cut_off(pixels: Array, apart_um: Array, _: np.random.Generator) -> Array:
    return pixels * (np.minimum.accumulate(apart_um.min(1)) > 0)[:, None]


SPOILS: dict[str, Spoil] = {
    **{f"{name} pen": _pen(colour) for name, colour in PENS.items()},
    "fold": lambda p, apart, rng: np.where(
        apart < 15, p * (np.roll(p, 90, 0) / 245) ** rng.uniform(1, 2), p
    ),
    "bubble": _bubble,
    "bubble without a rim": _haze,
    "yellow lamp": lambda p, _, rng: p * np.power((1, 0.8, 0.45), rng.uniform(0.4, 1)),
    "blue lamp": lambda p, _, rng: p * np.power((0.6, 0.8, 1), rng.uniform(0.4, 1)),
    "dim lamp": lambda p, _, rng: p * rng.uniform(0.3, 0.7),
    "faded": lambda p, _, rng: _faded(p, rng.uniform(0.12, 0.5)),
    "faded and blurred": lambda p, _, rng: _faded(_blurred(p, 4), rng.uniform(0.12, 0.5)),
    "blurred": lambda p, _, rng: _blurred(p, rng.uniform(0.7, 2.5)),
    "zeros from the focus on": _cut_off,
    "dark surround": lambda p, apart, rng: np.where(apart > 100, p, rng.uniform(0, 40)),
    "20× entered as 40×": lambda p, *_: np.tile(cv2.resize(p, None, None, 0.5, 0.5, 3), (2, 2, 1)),
    "40× entered as 20×": _doubled,
    "immunostain": lambda p, _, rng: restained(p, HAEMATOXYLIN, rng.uniform(0, 0.6) * DAB),
    "PAS": lambda p, _, rng: restained(p, HAEMATOXYLIN, rng.uniform(0.1, 0.6) * SCHIFF),
    "hard JPEG": lambda p, _, rng: _compressed(p, int(rng.integers(5, 25))),
}


def _write_spoilt(
    field: Field, data: Path, folder: Path, spoil: Spoil | None, seed: int
) -> SlideFile:
    pixels, apart_um = field(data, rng := np.random.default_rng(seed))
    if spoil:
        pixels = spoil(pixels.astype(np.float32), apart_um, rng).clip(0, 255).astype(np.uint8)
    write_slide(path := folder / "spoilt.tif", pixels, MPP)
    return SlideFile(path)


def count_spoilt(data: Path, folder: Path, spoil: Spoil | None, seed: int) -> Count:
    file = _write_spoilt(focal_field, data, folder, spoil, seed)
    return count_slide("spoilt", detect(file, EosModel.load()), Counting())


def search_spoilt(data: Path, folder: Path, spoil: Spoil | None, seed: int) -> SpecimenResult:
    file, model = _write_spoilt(ganglion_field, data, folder, spoil, seed), load_model()
    return judge_slides("spoilt", {"spoilt": search_slide(file, model)}, model, ANY_DEPTH)


def main(bench: Bench) -> None:
    for name, spoil in {"unspoilt": None, **SPOILS}.items():
        counts = [count_spoilt(bench.data, bench.work, spoil, seed) for seed in SEEDS]
        print(name, dict(Counter(str(each.call or "no call") for each in counts)), flush=True)
        for seed in SEEDS[:2]:
            result = search_spoilt(bench.data, bench.work, spoil, seed)
            print(f"  search: {result.status}, best score {result.best_score}", flush=True)
    limits = EosModel.load().card.trained_on.limits
    for entry in read_entries(str(corpus_manifest())):
        tissue = find_tissue(entry.file(None).open())
        if (unlike := departures(entry.name, appearance_of(tissue), limits)) or tissue.hidden.any():
            print(f"{entry.name}: {tissue.sections.mm2(tissue.hidden):.2f} mm² hidden", *unlike)
