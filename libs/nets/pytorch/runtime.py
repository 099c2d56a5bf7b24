"""Runs a net in torch: batched and in half precision on a GPU."""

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
    if isinstance(spec, TransformerSpec):
        return TransformerNet(spec, weights)
    return DenseNet(spec, weights)


def untrained(spec: DenseSpec | ClassifierSpec) -> nn.Module:
    return map_net(spec) if isinstance(spec, DenseSpec) else ClassifierNet(spec)


def restore(stored: StoredNet[Spec]) -> nn.Module:
    net = untrained(stored.spec)
    net.load_state_dict(dequantized(safetensors.torch.load(stored.weights)))
    return net


class TorchNet(Generic[Spec]):
    def __init__(self, net: nn.Module, spec: Spec, *, half: bool | None = None) -> None:
        self.spec = spec
        self._net = net.eval().to(memory_format=torch.channels_last)
        self._device = next(net.parameters()).device
        on_gpu = self._device.type == "cuda"
        self._half = on_gpu if half is None else half
        self.batch_px = batch_px(self._device.type)

    def __call__(self, pixels: Rgb) -> Array:
        with torch.inference_mode(), torch.autocast(self._device.type, torch.float16, self._half):
            # Bytes cross the bus, not floats.
            logits: Array = (
                self._net(torch.from_numpy(pixels).to(self._device)).float().cpu().numpy()
            )
        return logits


def starting_net(
    schedule: NetConfig, classes: tuple[str, ...], stride_px: int, earlier: StoredNet | None
) -> MapNet:
    """A fresh net, or `earlier` with its own backbone and scale, given any classes it lacks."""
    if earlier is None:
        spec = DenseSpec(
            backbone=schedule.backbone, classes=classes, mpp=schedule.mpp, stride_px=stride_px
        )
        if is_transformer(schedule.backbone):
            spec = TransformerSpec(
                **spec.model_dump(exclude={"preprocessing"}),
                blocks=schedule.blocks,
                window_px=schedule.crop_px,
            )
        return map_net(spec, schedule.weights)
    classes = tuple(dict.fromkeys(earlier.spec.classes + classes))
    net = map_net(earlier.spec.model_copy(update={"classes": classes}))
    state = net.state_dict()
    for name, learned in restore(earlier).state_dict().items():
        # Only the last layer grows, and new classes come last in it.
        (state[name][: len(learned)] if learned.ndim else state[name]).copy_(learned)
    return net
