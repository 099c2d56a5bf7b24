"""A classifier's bundle, and how it examines patches."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from mucosa.libs.arrays import Array, Rgb
from mucosa.libs.bundle import INT8_SUFFIX, BaseCard, Bundle
from mucosa.libs.eoe.settings import Strategy
from mucosa.libs.errors import InputError
from mucosa.libs.files import digest
from mucosa.libs.logits import sigmoid
from mucosa.libs.metrics import TwoClassFigures
from mucosa.libs.nets.spec import PictureSpec, batch_px

CLASSIFIER = "classifier"
INT8 = CLASSIFIER + INT8_SUFFIX


class Card(BaseCard, frozen=True):
    task: Literal["eoe"] = "eoe"
    classes: tuple[str, str]  # negative, positive
    strategy: Strategy
    # By image, from patients that it has not seen.
    held_out: TwoClassFigures | None = None
    # Why the bundle has an 8-bit net, or has none.
    int8: str = "it was not tried"


class Classifier(Bundle[Card, PictureSpec]):
    card_kind, needed_nets = Card, (CLASSIFIER,)

    @property
    def identity(self) -> str:
        return digest(super().identity, self.card.strategy, self.card.classes)

    @property
    def cautions(self) -> list[str]:
        cautions = list(self.card.trained_on.notes)
        if not self.card.strategy.patch_um:
            cautions.append("It knows no scale: give it images like those it was trained on.")
        return cautions

    def examiner(self, precision: str = "full") -> "NetExaminer":
        if precision == "int8" and INT8 not in self.specs:
            raise InputError(f"this model does not allow precision=int8: {self.card.int8}")
        if precision == "int8" and self.device != "cpu":
            raise InputError("precision=int8 is for CPUs; add compute.device=cpu")
        return NetExaminer(self, INT8 if precision == "int8" else CLASSIFIER)


@dataclass(frozen=True)
class NetExaminer:
    """Gives the probability of the positive class, or the features of a net without classes."""

    model: Classifier
    net_name: str

    @property
    def identity(self) -> str:
        return digest(self.model.identity, self.net_name, self.model.device)

    @property
    def strategy(self) -> Strategy:
        return self.model.card.strategy

    @property
    def batch_px(self) -> int:
        return batch_px(self.model.device)

    def __call__(self, pictures: Rgb) -> Array:
        net = self.model.net(self.net_name)
        outputs = net(pictures)
        return sigmoid(np.diff(outputs).astype(float)) if net.spec.classes else outputs
