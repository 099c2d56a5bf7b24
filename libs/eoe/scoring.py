"""Runs a net, or any other examiner, over every patch of one image."""

import functools
import io
import json
from dataclasses import dataclass, field, replace
from typing import Protocol

import cv2
import numpy as np

from mucosa.libs.arrays import Array, require_numbers
from mucosa.libs.domain_shift import FEATURES, Appearance, Limits, departures
from mucosa.libs.eoe.patches import Patches, tile_grid
from mucosa.libs.eoe.settings import Strategy
from mucosa.libs.errors import InputError
from mucosa.libs.io.files import Location, atomic_path
from mucosa.libs.manifest import ManifestRow
from mucosa.libs.parallel import MapFn, thread_map
from mucosa.libs.slides import SlideFile
from mucosa.libs.slides.colour import GLASS
from mucosa.libs.slides.quality.focus import SOLID_DARKNESS, SQUARE_PX, soft_squares
from mucosa.libs.status import SlideCoverage, Status, conclude

MOST_BLURRED_SHARE = 0.2
# Focus is judged at 1 µm/px. An image of unknown scale gets the benefit of a 40× objective.
FINEST_USUAL_MPP = 0.25


class PatchScorer(Protocol):
    @property
    def identity(self) -> str: ...

    @property
    def strategy(self) -> Strategy: ...

    @property
    def limits(self) -> Limits: ...

    @property
    def batch_px(self) -> int: ...

    def __call__(self, patches: Patches) -> Array:
        """A row of numbers for each."""


@dataclass(frozen=True)
class PatchScores:
    coverage: SlideCoverage
    size: tuple[int, int] = (0, 0)
    boxes: Array = field(default_factory=lambda: np.empty((0, 4), int))
    outputs: Array = field(default_factory=lambda: np.empty((0, 1)))
    preview: bytes = b""  # JPEG

    @property
    def status(self) -> Status:
        return conclude([self.coverage])[0]

    @property
    def reason(self) -> str:
        return "; ".join(self.coverage.problems)

    @property
    def retry(self) -> bool:
        return self.coverage.retry

    @classmethod
    def failed(cls, problem: str) -> "PatchScores":
        return cls(SlideCoverage.failed(problem))

    def held_against(self, name: str, appearance: Appearance, limits: Limits) -> "PatchScores":
        """Returns this reading, marked as unfamiliar if the image lies outside a model's limits."""
        if self.coverage.blank or not (unlike := departures(name, appearance, limits)):
            return self
        problems = self.coverage.problems + unlike
        return replace(self, coverage=SlideCoverage(unfamiliar=True, problems=problems))

    def save(self, path: Location) -> None:
        header = json.dumps([self.coverage.model_dump(), self.size])
        preview = np.frombuffer(self.preview, np.uint8)
        with atomic_path(path) as scratch, scratch.open("wb") as file:
            np.savez(file, header=header, boxes=self.boxes, outputs=self.outputs, preview=preview)

    @classmethod
    def load(cls, path: Location) -> "PatchScores":
        with np.load(io.BytesIO(path.read_bytes())) as saved:
            coverage, (width, height) = json.loads(str(saved["header"]))
            arrays = saved["boxes"], saved["outputs"]
            return cls(
                SlideCoverage(**coverage), (width, height), *arrays, saved["preview"].tobytes()
            )


def no_tissue_message(name: str) -> str:
    return f"{name} shows too little H&E-stained tissue"


def score_image(file: SlideFile, scorer: PatchScorer, spread: MapFn = thread_map) -> PatchScores:
    """Raises if any needed part of the image cannot be read."""
    ((patches, preview),) = spread(functools.partial(tile_grid, scorer.strategy), [file])
    name = file.path.name
    if not len(patches):
        blank = SlideCoverage(blank=True, problems=[no_tissue_message(name)])
        return PatchScores(blank, patches.size, preview=preview)
    # Small parts keep every CPU busy to the end; a GPU needs large ones to fill a batch.
    parts = patches.parts(max(4 * patches.side_px, int(scorer.batch_px**0.5)))
    outputs, focus = zip(*spread(functools.partial(_examine, scorer), parts), strict=True)
    blurred, judged = np.sum(focus, axis=0)
    problems = [patches.hidden] if patches.hidden else []
    if blurred > MOST_BLURRED_SHARE * judged:
        share = blurred / judged
        problems.append(f"{name} is badly blurred in {share:.0%} of its tissue; take it again")
    boxes = np.vstack([part.boxes for part in parts])
    rows, appearance = np.vstack(outputs), patches.appearance
    if FEATURES in scorer.limits:
        appearance = appearance | {FEATURES: float(np.median(rows[:, -1]))}
        rows = rows[:, :-1]
    reading = PatchScores(SlideCoverage(problems=problems), patches.size, boxes, rows, preview)
    return reading.held_against(name, appearance, scorer.limits)


def _examine(scorer: PatchScorer, part: Patches) -> tuple[Array, tuple[int, int]]:
    return require_numbers(scorer(part)), _focus(part)


def _focus(part: Patches) -> tuple[int, int]:
    """How many squares of tissue are blurred, and how many there are."""
    slide = part.file.open()
    try:
        downsample = max(1.0, 1 / slide.mpp)
    except InputError:
        downsample = 1 / FINEST_USUAL_MPP
    # Blur that the net's own reduction hides does no harm.
    downsample = max(downsample, float(part.downsample.min()))
    region = part.region.scaled(float(part.downsample.min()) / downsample)
    pixels, _ = slide.read_downsampled(region.aligned(SQUARE_PX), downsample)
    squares = pixels.shape[1] // SQUARE_PX, pixels.shape[0] // SQUARE_PX
    darkness = GLASS - cv2.resize(pixels[..., 1], squares, interpolation=cv2.INTER_AREA).astype(int)
    # A photograph's glass may be grey, so only solid tissue is judged.
    tissue = darkness > SOLID_DARKNESS
    return int((soft_squares(pixels, darkness) & tissue).sum()), int(tissue.sum())


@dataclass(frozen=True)
class ScoredImage:
    entry: ManifestRow
    positive: bool
    reading: PatchScores

    @property
    def probabilities(self) -> Array:
        return self.reading.outputs[:, 0]
