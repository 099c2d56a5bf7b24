"""Builds torch nets from their specs or stored weights, and runs them."""

from typing import Generic

import safetensors.torch
import torch
from torch import nn

from mucosa.libs.arrays import Array, Rgb
from mucosa.libs.nets.config import NetConfig
from mucosa.libs.nets.pytorch.backbone import is_transformer
from mucosa.libs.nets.pytorch.classifier import ClassifierNet
from mucosa.libs.nets.pytorch.dense import DenseNet
from mucosa.libs.nets.pytorch.int8_linear import dequantized
from mucosa.libs.nets.pytorch.transformer import TransformerNet
from mucosa.libs.nets.spec import (
    ClassifierSpec,
    DenseSpec,
    Spec,
    StoredNet,
    TransformerSpec,
    batch_px,
)

MapNet = DenseNet | TransformerNet


def map_net(spec: DenseSpec, weights: str = "none") -> MapNet:
    """Returns the dense net that the spec describes, with its backbone started from `weights`."""
    if isinstance(spec, TransformerSpec):
        return TransformerNet(spec, weights)
    return DenseNet(spec, weights)


def untrained(spec: DenseSpec | ClassifierSpec) -> nn.Module:
    """Returns the net that the spec describes, with random weights."""
    return map_net(spec) if isinstance(spec, DenseSpec) else ClassifierNet(spec)


def restore(stored: StoredNet[Spec]) -> nn.Module:
    """Returns a stored net as a torch module in float32, on the CPU."""
    net = untrained(stored.spec)
    net.load_state_dict(dequantized(safetensors.torch.load(stored.weights)))
    return net


class TorchNet(Generic[Spec]):
    """Runs a torch module for inference, by default in half precision on a GPU."""

    def __init__(self, net: nn.Module, spec: Spec, *, half: bool | None = None) -> None:
        self.spec = spec
        self._net = net.eval().to(memory_format=torch.channels_last)
        self._device = next(net.parameters()).device
        on_gpu = self._device.type == "cuda"
        self._half = on_gpu if half is None else half
        self.batch_px = batch_px(self._device.type)

    def __call__(self, pixels: Rgb) -> Array:
        """Returns the logits for pixels of shape (n, height, width, 3)."""
        with torch.inference_mode(), torch.autocast(self._device.type, torch.float16, self._half):
            # The pixels go to the device as bytes, which are a quarter of the size of floats.
            batch = torch.from_numpy(pixels).to(self._device)
            logits: Array = self._net(batch).float().cpu().numpy()
        return logits


def starting_net(
    config: NetConfig, classes: tuple[str, ...], stride_px: int, earlier: StoredNet | None
) -> MapNet:
    """Returns the net that a training starts from.

    Without `earlier`, it is a new net as `config` describes. Otherwise it is a copy of `earlier`,
    which keeps its own backbone and scale, and gains an output for each class that it lacks.
    """
    if earlier is None:
        spec = DenseSpec(
            backbone=config.backbone, classes=classes, mpp=config.mpp, stride_px=stride_px
        )
        if is_transformer(config.backbone):
            spec = TransformerSpec(
                **spec.model_dump(exclude={"preprocessing"}),
                blocks=config.blocks,
                window_px=config.crop_px,
            )
        return map_net(spec, config.weights)
    classes = tuple(dict.fromkeys(earlier.spec.classes + classes))
    net = map_net(earlier.spec.model_copy(update={"classes": classes}))
    state = net.state_dict()
    for name, learned in restore(earlier).state_dict().items():
        # Only the last layer grows, and new classes come last in it.
        target = state[name][: len(learned)] if learned.ndim else state[name]
        target.copy_(learned)
    return net
