"""What a net is, apart from its weights."""

from dataclasses import dataclass
from typing import Generic, Literal, Protocol

from pydantic import BaseModel
from typing_extensions import TypeVar

from mucosa.libs.arrays import Array, Rgb

# The coarsest features of any dense net. Inputs are a multiple of this, and start on one.
ALIGN_PX = 16
# Overlapping patches share a classifier down to here. Deeper layers miss a patch's own border.
SHARED_STRIDE_PX = 8


class DenseSpec(BaseModel, frozen=True, extra="forbid"):
    """Gives logits as (n, height / stride, width / stride, classes)."""

    backbone: str
    classes: tuple[str, ...]
    mpp: float
    stride_px: int
    preprocessing: Literal["local contrast", "mean and spread in the weights"] = "local contrast"

    @property
    def stride_um(self) -> float:
        return self.stride_px * self.mpp


class TransformerSpec(DenseSpec, frozen=True, extra="forbid"):
    """A dense net that keeps the first `blocks` of a transformer, and takes one size of picture."""

    blocks: int
    window_px: int
    preprocessing: Literal["mean and spread in the weights"] = "mean and spread in the weights"


class ClassifierSpec(BaseModel, frozen=True, extra="forbid"):
    """Gives logits as (n, classes), or the backbone's features if there are no classes."""

    backbone: str
    classes: tuple[str, ...]
    side_px: int
    # With any, a last output follows the logits: the features' distance from the nearest one.
    prototypes: int = 0
    preprocessing: Literal["mean and spread in the weights"] = "mean and spread in the weights"


Spec = TypeVar("Spec", bound=DenseSpec | ClassifierSpec, default=DenseSpec)


@dataclass(frozen=True)
class StoredNet(Generic[Spec]):
    """Both runtimes take the same weights; the ONNX graph holds none of its own."""

    spec: Spec
    weights: bytes  # safetensors
    graph: bytes


def batch_px(device: str) -> int:
    """A CPU is fastest on what fits its cache."""
    return 1 << (16 if device == "cpu" else 23)


class Net(Protocol[Spec]):
    spec: Spec
    # How many input pixels are best given at once.
    batch_px: int

    def __call__(self, pixels: Rgb) -> Array:
        """Takes (n, height, width, 3)."""
