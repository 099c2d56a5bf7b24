"""Stands in for a trained ganglion model, with nets that look only for the cartoons' colours."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from mucosa.libs.arrays import Array, Rgb, logit
from mucosa.libs.cells.slide_scan import SEGMENTER
from mucosa.libs.hca.anatomy import GANGLION
from mucosa.libs.hca.card import HcaCard, HcaTrainedOn
from mucosa.libs.hca.model import PROPOSER, VERIFIER, HcaModel
from mucosa.libs.hca.simulation import WALL
from mucosa.libs.nets.spec import DenseSpec

# This is the colour of the ganglion cells of `draw_wall`.
CYTOPLASM = 165, 95, 170
# A spot of this colour is a weak proposal, which the verifier rejects.
DEBRIS = 200, 170, 110
STRIDE_PX = 4
# With no limits of appearance, no slide is unfamiliar.
CARD = HcaCard(
    trained_on=HcaTrainedOn(
        description="nothing", patients=[], appearance={}, slides=0, cells={}, infants=0
    )
)


def faded(pixels: Rgb, depth: float) -> Rgb:
    """Returns a cartoon with its optical density multiplied by `depth`."""
    table = 244 * (np.arange(256) / 244) ** depth
    return cv2.LUT(pixels, table.round().clip(0, 255).astype(np.uint8))


def _per_stride(values: Array) -> Array:
    scale = 1 / STRIDE_PX
    return cv2.resize(values.astype(np.float32), None, None, scale, scale, cv2.INTER_AREA)


def _share_nearby(picture: Rgb, colour: tuple[int, int, int]) -> Array:
    """Returns the share of pixels of this colour within about a cell's radius of each output."""
    matches = cv2.inRange(picture, np.subtract(colour, 20), np.add(colour, 20)) > 0
    return cv2.GaussianBlur(_per_stride(matches), (0, 0), 2.5)[..., None]


def _segment(picture: Rgb) -> Array:
    # The median removes the nuclei, and leaves each layer's own colour.
    colours = _per_stride(cv2.medianBlur(picture, 15))[..., None, :]
    return -np.linalg.norm(colours - [band.colour for band in WALL.values()], axis=-1)


def _verify(picture: Rgb) -> Array:
    return 40 * (_share_nearby(picture, CYTOPLASM) - 0.25)


def _propose(picture: Rgb) -> Array:
    debris = _share_nearby(picture, DEBRIS)
    weak = np.where(debris > 0.1, logit(0.07) + debris / 10, -10)
    return np.maximum(_verify(picture), weak)


@dataclass
class _ColourNet:
    spec: DenseSpec
    logits_of: Callable[[Rgb], Array]
    depth: float
    batch_px = 1 << 16

    def __call__(self, pixels: Rgb) -> Array:
        pictures = (faded(picture, 1 / self.depth) for picture in pixels)
        return np.array([self.logits_of(picture) for picture in pictures], np.float32)


def stand_in_model(depth: float = 1) -> HcaModel:
    """Returns a model for the walls of `draw_wall`, or for those walls `faded` to this depth."""
    layers = DenseSpec(backbone="none", classes=tuple(WALL), mpp=4, stride_px=STRIDE_PX)
    cells = DenseSpec(backbone="none", classes=(GANGLION,), mpp=1, stride_px=STRIDE_PX)
    nets = {
        SEGMENTER: _ColourNet(layers, _segment, depth),
        PROPOSER: _ColourNet(cells, _propose, depth),
        VERIFIER: _ColourNet(cells, _verify, depth),
    }

    class StandIn(HcaModel):
        def net(self, name, part=None):
            return nets[name]

    specs = {name: net.spec for name, net in nets.items()}
    return StandIn("stand-in", CARD, specs, weights_digest="", device="cpu")
