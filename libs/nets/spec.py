"""What a net is, apart from its weights."""

from dataclasses import dataclass
from typing import Literal, Protocol

from pydantic import BaseModel

from mucosa.libs.arrays import Array, Rgb

# The coarsest features of any net. Inputs are a multiple of this, and start on a multiple of it.
ALIGN_PX = 16


class NetSpec(BaseModel, frozen=True, extra="forbid"):
    backbone: str
    classes: tuple[str, ...]
    mpp: float
    stride_px: int
    preprocessing: Literal["local contrast"] = "local contrast"

    @property
    def stride_um(self) -> float:
        return self.stride_px * self.mpp


@dataclass(frozen=True)
class StoredNet:
    """Both runtimes take the same weights; the ONNX graph holds none of its own."""

    spec: NetSpec
    weights: bytes  # safetensors
    graph: bytes


class Net(Protocol):
    spec: NetSpec
    # How many input pixels are best given at once.
    batch_px: int

    def __call__(self, pixels: Rgb) -> Array:
        """From (n, height, width, 3) to logits (n, height / stride, width / stride, classes)."""
