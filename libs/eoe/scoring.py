"""Runs a net, or any other patch scorer, over every patch of one image."""

import functools
import io
import json
from dataclasses import dataclass, field, replace
from typing import Protocol

import cv2
import numpy as np

from mucosa.libs.arrays import Array, require_finite
from mucosa.libs.domain_shift import FEATURES, Appearance, Limits, shift_problems
from mucosa.libs.eoe.patches import Patches, tile_grid
from mucosa.libs.eoe.settings import Strategy
from mucosa.libs.errors import InputError
from mucosa.libs.io.files import Location, atomic_path
from mucosa.libs.manifest import ManifestEntry
from mucosa.libs.parallel import MapFn, thread_map
from mucosa.libs.slides import SlideFile
from mucosa.libs.slides.colour import GLASS_LEVEL
from mucosa.libs.slides.quality.focus import SOLID_DARKNESS, SQUARE_PX, blur_mask
from mucosa.libs.status import SlideCoverage, Status, conclude

MAX_BLURRED_SHARE = 0.2
# Focus is judged at 1 µm/px. An image of unknown scale is leniently taken to be at 40×.
FINEST_USUAL_MPP = 0.25


class PatchScorer(Protocol):
    """Turns patches into rows of numbers, such as probabilities or features."""

    @property
    def identity(self) -> str:
        """Returns a cache key that changes whenever the outputs could."""

    @property
    def strategy(self) -> Strategy:
        """Returns how an image is to be cut into patches."""

    @property
    def limits(self) -> Limits:
        """Returns the range of each measure of appearance that the scorer accepts."""

    @property
    def batch_px(self) -> int:
        """Returns the number of pixels that the scorer takes in one batch."""

    def __call__(self, patches: Patches) -> Array:
        """Returns a row of numbers for each patch."""


@dataclass(frozen=True)
class PatchScores:
    """Holds a scorer's outputs for the patches of one image, and what could be judged of it."""

    coverage: SlideCoverage
    size: tuple[int, int] = (0, 0)  # width, height
    # Each row is a patch's x, y, width and height, in level-0 pixels.
    boxes: Array = field(default_factory=lambda: np.empty((0, 4), int))
    outputs: Array = field(default_factory=lambda: np.empty((0, 1)))
    # The preview is a JPEG, since an evaluation holds those of a whole cohort in memory.
    preview: bytes = b""

    @property
    def probabilities(self) -> Array:
        """Returns each patch's probability of the positive class, if a classifier scored it."""
        return self.outputs[:, 0]

    @property
    def status(self) -> Status:
        """Returns how far a call on this image can be trusted."""
        status, _ = conclude([self.coverage])
        return status

    @property
    def reason(self) -> str:
        """Returns the image's problems as one message, which is empty if it has none."""
        return "; ".join(self.coverage.problems)

    @property
    def retry(self) -> bool:
        """Returns whether another try might read what this one could not."""
        return self.coverage.retry

    @classmethod
    def failed(cls, problem: str) -> "PatchScores":
        """Returns the empty scores of an image that could not be read."""
        return cls(SlideCoverage.failed(problem))

    def flag_domain_shift(self, name: str, appearance: Appearance, limits: Limits) -> "PatchScores":
        """Returns these scores, marked as unfamiliar if the image lies outside a model's limits."""
        if self.coverage.blank:
            return self
        shifts = shift_problems(name, appearance, limits)
        if not shifts:
            return self
        problems = self.coverage.problems + shifts
        return replace(self, coverage=SlideCoverage(unfamiliar=True, problems=problems))

    def save(self, path: Location) -> None:
        """Writes these scores as an npz file, atomically."""
        header = json.dumps([self.coverage.model_dump(), self.size])
        preview = np.frombuffer(self.preview, np.uint8)
        with atomic_path(path) as scratch, scratch.open("wb") as file:
            np.savez(file, header=header, boxes=self.boxes, outputs=self.outputs, preview=preview)

    @classmethod
    def load(cls, path: Location) -> "PatchScores":
        """Reads a file that `save` wrote."""
        with np.load(io.BytesIO(path.read_bytes())) as saved:
            coverage, (width, height) = json.loads(str(saved["header"]))
            return cls(
                coverage=SlideCoverage(**coverage),
                size=(width, height),
                boxes=saved["boxes"],
                outputs=saved["outputs"],
                preview=saved["preview"].tobytes(),
            )


def no_tissue_message(name: str) -> str:
    """Returns the problem to report for an image in which no patch holds enough tissue."""
    return f"{name} shows too little H&E-stained tissue"


def score_image(file: SlideFile, scorer: PatchScorer, spread: MapFn = thread_map) -> PatchScores:
    """Scores every patch of tissue in an image, and checks its focus and its appearance.

    It raises if any needed part of the image cannot be read.
    """
    ((patches, preview),) = spread(functools.partial(tile_grid, scorer.strategy), [file])
    name = file.path.name
    if not len(patches):
        blank = SlideCoverage(blank=True, problems=[no_tissue_message(name)])
        return PatchScores(blank, patches.size, preview=preview)
    # Small parts keep every CPU busy to the end; a GPU needs large ones to fill a batch.
    parts = patches.parts(max(4 * patches.side_px, int(scorer.batch_px**0.5)))
    results = spread(functools.partial(_score_part, scorer), parts)
    part_outputs, blur_counts = zip(*results, strict=True)
    blurred, judged = np.sum(blur_counts, axis=0)
    problems = [patches.hidden] if patches.hidden else []
    if blurred > MAX_BLURRED_SHARE * judged:
        share = blurred / judged
        problems.append(f"{name} is badly blurred in {share:.0%} of its tissue; take it again")
    boxes = np.vstack([part.boxes for part in parts])
    outputs = np.vstack(part_outputs)
    appearance = patches.appearance
    if FEATURES in scorer.limits:
        # Such a scorer's last column is the patch's distance from the net's prototypes.
        outputs, distances = np.hsplit(outputs, [-1])
        appearance = appearance | {FEATURES: float(np.median(distances))}
    scores = PatchScores(SlideCoverage(problems=problems), patches.size, boxes, outputs, preview)
    return scores.flag_domain_shift(name, appearance, scorer.limits)


def _score_part(scorer: PatchScorer, part: Patches) -> tuple[Array, tuple[int, int]]:
    return require_finite(scorer(part)), _count_blurred(part)


def _count_blurred(part: Patches) -> tuple[int, int]:
    """Returns how many squares of tissue are blurred, and how many there are."""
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
    darkness = GLASS_LEVEL - cv2.resize(
        pixels[..., 1], squares, interpolation=cv2.INTER_AREA
    ).astype(int)
    # A photograph's glass may be grey, so only solid tissue is judged.
    tissue = darkness > SOLID_DARKNESS
    return int((blur_mask(pixels, darkness) & tissue).sum()), int(tissue.sum())


@dataclass(frozen=True)
class ScoredImage:
    """Pairs a labelled image with a classifier's scores for its patches."""

    entry: ManifestEntry
    positive: bool  # by its label
    patch_scores: PatchScores

    @property
    def probabilities(self) -> Array:
        """Returns each patch's probability of the positive class."""
        return self.patch_scores.probabilities
