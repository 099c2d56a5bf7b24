"""A classifier's bundle, and how it examines patches."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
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
from mucosa.libs.slides import SlideFile

CLASSIFIER = "classifier"
INT8 = CLASSIFIER + INT8_SUFFIX
NO_SPEEDUP, MAJORITY = Speedup(), Vote()


class SpeedupCheck(BaseModel, frozen=True):
    allowed: bool = False
    reason: str = "it was not tried"


class ClassifierCard(BaseCard, frozen=True):
    task: Literal["eoe"] = "eoe"
    classes: tuple[str, str]  # negative, positive
    strategy: Strategy
    # By image, from patients that it has not seen.
    held_out: BinaryMetrics | None = None
    # By the keys that ask for each.
    shortcuts: dict[str, SpeedupCheck] = Field({})


class Classifier(Bundle[ClassifierCard, ClassifierSpec]):
    card_kind, needed_nets = ClassifierCard, (CLASSIFIER,)

    @property
    def identity(self) -> str:
        return content_digest(super().identity, self.card.strategy, self.card.classes)

    @property
    def cautions(self) -> list[str]:
        cautions = list(self.card.trained_on.notes)
        if not self.card.strategy.patch_um:
            cautions.append("It knows no scale: give it images like those it was trained on.")
        return cautions

    def predict(self, file: SlideFile, vote: Vote = MAJORITY) -> Prediction:
        reading = score_image(file, self.scorer())
        return Prediction.of(file.path.name, reading, self.card.classes, vote)

    def scorer(self, speedup: Speedup = NO_SPEEDUP) -> "NetScorer":
        keys = speedup.typed
        if keys and not (trial := self.card.shortcuts.get(keys, SpeedupCheck())).allowed:
            raise InputError(f"this model does not allow {keys}: {trial.reason}")
        if keys and self.device != "cpu":
            raise InputError(f"{keys} is for CPUs; add compute.device=cpu")
        return NetScorer.by(self, speedup)


@dataclass(frozen=True)
class NetScorer:
    """Gives the probability of the positive class, or the features of a net without classes.

    A net with prototypes adds each patch's distance from them.
    """

    model: Classifier
    net_name: str
    share: bool = False

    @classmethod
    def by(cls, model: Classifier, speedup: Speedup) -> "NetScorer":
        return cls(model, INT8 if speedup.precision == "int8" else CLASSIFIER, speedup.share)

    @property
    def identity(self) -> str:
        return digest(self.model.identity, self.net_name, self.share, self.model.device)

    @property
    def strategy(self) -> Strategy:
        card = self.model.card
        # A bundle that stores no appearance was trained on images as they came.
        if card.trained_on.appearance is None:
            return card.strategy.model_copy(update={"white_balance": False})
        return card.strategy

    @property
    def limits(self) -> Limits:
        return self.model.card.trained_on.limits

    @property
    def batch_px(self) -> int:
        return batch_px(self.model.device)

    def __call__(self, patches: Patches) -> Array:
        # Where few patches overlap, their whole region would be the more work.
        if self.share and patches.region.area < len(patches) * patches.side_px**2:
            net, inputs = self._shared_maps(patches)
        else:
            net, inputs = self.model.net(self.net_name), patches.pictures()
        batches, size = [], max(1, self.batch_px // patches.side_px**2)
        while batch := list(itertools.islice(inputs, size)):
            batches.append(net(np.stack(batch)))
        outputs = np.vstack(batches)
        if not net.spec.classes:
            return outputs
        return np.hstack([sigmoid(np.diff(outputs[:, :2]).astype(float)), outputs[:, 2:]])

    def _shared_maps(self, patches: Patches) -> tuple[Net[ClassifierSpec], Iterator[Array]]:
        """The back of the net, and for each patch what the front made of its place."""
        from mucosa.libs.nets.split_graph import head_of, stem_of  # onnx is slow to import

        region, side = patches.region, patches.side_px // SHARED_STRIDE_PX
        pixels = np.ascontiguousarray(patches.read(region))
        (maps,) = self.model.net(self.net_name, stem_of)(pixels[np.newaxis])
        # Rounded up, so that the last patch still reaches the image's edge.
        places = -((region[:2] - patches.corners) // SHARED_STRIDE_PX)
        own = (maps[:, y : y + side, x : x + side] for x, y in places.tolist())
        return self.model.net(self.net_name, head_of), own
