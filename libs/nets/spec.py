"""Describes a net's architecture, its stored form and the interface of a running net."""

from dataclasses import dataclass
from typing import Generic, Literal, Protocol

from pydantic import BaseModel
from typing_extensions import TypeVar

from mucosa.libs.arrays import Array, Rgb

# This is the stride of a dense net's coarsest features. An input's sides are multiples of it, and
# so is its position.
ALIGN_PX = 16
# Overlapping patches share a classifier's layers down to this stride. If deeper layers were shared,
# they would miss the effect of each patch's own border.
SHARED_STRIDE_PX = 8


class DenseSpec(BaseModel, frozen=True, extra="forbid"):
    """Describes a dense net, whose logits are (n, height / stride, width / stride, classes)."""

    backbone: str
    classes: tuple[str, ...]
    mpp: float
    stride_px: int
    preprocessing: Literal["local contrast", "mean and spread in the weights"] = "local contrast"

    @property
    def stride_um(self) -> float:
        """Returns the distance between neighbouring outputs, in µm."""
        return self.stride_px * self.mpp


class TransformerSpec(DenseSpec, frozen=True, extra="forbid"):
    """Describes a dense net that keeps the first `blocks` of a vision transformer.

    It takes only pictures that are `window_px` square.
    """

    blocks: int
    window_px: int
    preprocessing: Literal["mean and spread in the weights"] = "mean and spread in the weights"


class ClassifierSpec(BaseModel, frozen=True, extra="forbid"):
    """Describes a net that classifies a whole picture, whose logits are (n, classes).

    If there are no classes, the net gives the backbone's features instead.
    """

    backbone: str
    classes: tuple[str, ...]
    side_px: int
    # If there are prototypes, one more output follows the logits. It is the distance of the
    # picture's features from the nearest prototype.
    prototypes: int = 0
    preprocessing: Literal["mean and spread in the weights"] = "mean and spread in the weights"


Spec = TypeVar("Spec", bound=DenseSpec | ClassifierSpec, default=DenseSpec)


@dataclass(frozen=True)
class StoredNet(Generic[Spec]):
    """Holds a net as a bundle stores it.

    Torch and ONNX Runtime take the same weights, so the graph holds none of its own. The exception
    is a copy made by `quantize`, whose weights are all in its graph.
    """

    spec: Spec
    weights: bytes  # safetensors
    graph: bytes  # ONNX


def batch_px(device: str) -> int:
    """Returns how many input pixels a net should be given at once on this device.

    A CPU is fastest on a batch that fits its cache.
    """
    return 1 << (16 if device == "cpu" else 23)


class Net(Protocol[Spec]):
    """Defines the interface of a net that is ready to run, in either runtime."""

    spec: Spec
    # The net is fastest when it is given this many input pixels at once.
    batch_px: int

    def __call__(self, pixels: Rgb) -> Array:
        """Returns the logits for pixels of shape (n, height, width, 3)."""
