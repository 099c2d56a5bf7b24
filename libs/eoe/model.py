"""Loads a trained image classifier, and runs its net on patches."""

import itertools
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from pydantic import BaseModel, Field

from mucosa.libs.arrays import Array, sigmoid
from mucosa.libs.bundle import INT8_SUFFIX, BaseCard, Bundle
from mucosa.libs.domain_shift import Limits
from mucosa.libs.eoe.patches import Patches
from mucosa.libs.eoe.scoring import score_image
from mucosa.libs.eoe.settings import Speedup, Strategy, Vote
from mucosa.libs.eoe.voting import Prediction
from mucosa.libs.errors import InputError
from mucosa.libs.io.files import content_digest, digest
from mucosa.libs.metrics import BinaryMetrics
from mucosa.libs.nets.spec import SHARED_STRIDE_PX, ClassifierSpec, Net, batch_px
from mucosa.libs.slides import SlideFile, open_slide

CLASSIFIER = "classifier"
INT8 = CLASSIFIER + INT8_SUFFIX
NO_SPEEDUP = Speedup()
MAJORITY = Vote()


class SpeedupCheck(BaseModel, frozen=True):
    """Records whether training found a speed-up safe for this model, and why."""

    allowed: bool = False
    reason: str = "it was not tried"


class ClassifierCard(BaseCard, frozen=True):
    """Holds what `model.json` says about a classifier, beside its nets."""

    task: Literal["eoe"] = "eoe"
    classes: tuple[str, str]  # negative, positive
    strategy: Strategy
    # These metrics are by image, on patients that the model has not seen.
    held_out: BinaryMetrics | None = None
    # The check of each speed-up is stored under its `Speedup.overrides`.
    shortcuts: dict[str, SpeedupCheck] = Field({})


class Classifier(Bundle[ClassifierCard, ClassifierSpec]):
    """Classifies images with the bundle that `mucosa eoe train` wrote."""

    card_kind = ClassifierCard
    needed_nets = (CLASSIFIER,)

    @property
    def identity(self) -> str:
        """Returns a digest of all that decides a score, with the strategy and the classes."""
        return content_digest(super().identity, self.card.strategy, self.card.classes)

    @property
    def cautions(self) -> list[str]:
        """Returns the caveats that every report on this model must show."""
        cautions = list(self.card.trained_on.notes)
        if not self.card.strategy.patch_um:
            cautions.append("It knows no scale: give it images like those it was trained on.")
        return cautions

    def predict(
        self,
        file: SlideFile | str | os.PathLike[str],
        vote: Vote = MAJORITY,
        mpp: float | None = None,
    ) -> Prediction:
        """Classifies one image, given as a path, a URL or a `SlideFile`.

        `mpp` is the pixel size in µm to use where the file's own is missing or absurd.
        """
        if not isinstance(file, SlideFile):
            file = open_slide(file).file
        if mpp is not None:
            file = replace(file, fallback_mpp=mpp)
        patch_scores = score_image(file, self.scorer())
        return Prediction.of(file.path.name, patch_scores, self.card.classes, vote)

    def scorer(self, speedup: Speedup = NO_SPEEDUP) -> "NetScorer":
        """Returns a patch scorer, and raises if the model or its device rules out the speed-up."""
        if overrides := speedup.overrides:
            check = self.card.shortcuts.get(overrides, SpeedupCheck())
            if not check.allowed:
                raise InputError(f"this model does not allow {overrides}: {check.reason}")
            if self.device != "cpu":
                raise InputError(f"{overrides} is for CPUs; add compute.device=cpu")
        return NetScorer.by(self, speedup)


@dataclass(frozen=True)
class NetScorer:
    """Scores patches with a classifier's net.

    A patch's row holds its probability of the positive class, or its features if the net has no
    classes. A net with prototypes adds a last column: the distance from the nearest of them.
    """

    model: Classifier
    net_name: str
    share: bool = False

    @classmethod
    def by(cls, model: Classifier, speedup: Speedup) -> "NetScorer":
        """Returns the scorer with this speed-up, whether or not the model allows it."""
        return cls(model, INT8 if speedup.precision == "int8" else CLASSIFIER, speedup.share)

    @property
    def identity(self) -> str:
        """Returns a digest of the model, the speed-up and the device."""
        return digest(self.model.identity, self.net_name, self.share, self.model.device)

    @property
    def strategy(self) -> Strategy:
        """Returns the way of cutting patches that the model was trained with."""
        card = self.model.card
        # A bundle that stores no appearance was trained on images without white balance.
        if card.trained_on.appearance is None:
            return card.strategy.model_copy(update={"white_balance": False})
        return card.strategy

    @property
    def limits(self) -> Limits:
        """Returns the range of each measure of appearance that the model accepts."""
        return self.model.card.trained_on.limits

    @property
    def batch_px(self) -> int:
        """Returns the number of pixels in a batch that suits the model's device."""
        return batch_px(self.model.device)

    def __call__(self, patches: Patches) -> Array:
        """Runs the net on the patches in batches, and returns a row for each."""
        # Where few patches overlap, running the stem on their whole region would be more work.
        if self.share and patches.region.area < len(patches) * patches.side_px**2:
            net, inputs = self._head_and_stem_maps(patches)
        else:
            net = self.model.net(self.net_name)
            inputs = patches.pictures()
        batch_size = max(1, self.batch_px // patches.side_px**2)
        batch_outputs = []
        while batch := list(itertools.islice(inputs, batch_size)):
            batch_outputs.append(net(np.stack(batch)))
        outputs = np.vstack(batch_outputs)
        if not net.spec.classes:
            return outputs
        logits, distances = np.hsplit(outputs, [2])
        return np.hstack([sigmoid(np.diff(logits).astype(float)), distances])

    def _head_and_stem_maps(self, patches: Patches) -> tuple[Net[ClassifierSpec], Iterator[Array]]:
        """Runs the net's stem once on the whole region; returns its head and each patch's maps."""
        from mucosa.libs.nets.split_graph import head_of, stem_of  # onnx is slow to import.

        region = patches.region
        side = patches.side_px // SHARED_STRIDE_PX
        pixels = np.ascontiguousarray(patches.read(region))
        (maps,) = self.model.net(self.net_name, stem_of)(pixels[np.newaxis])
        # The offsets are rounded up, so that the last patch still reaches the image's edge.
        offsets = -(((region.x, region.y) - patches.corners) // SHARED_STRIDE_PX)
        patch_maps = (maps[:, y : y + side, x : x + side] for x, y in offsets.tolist())
        return self.model.net(self.net_name, head_of), patch_maps
