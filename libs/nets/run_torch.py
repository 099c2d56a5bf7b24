"""Runs a net in torch: batched and in half precision on a GPU."""

from typing import Generic

import safetensors.torch
import torch
from torch import nn

from mucosa.libs.arrays import Array, Rgb
from mucosa.libs.nets.dense import DenseNet
from mucosa.libs.nets.int8_linear import dequantized
from mucosa.libs.nets.picture import PictureNet
from mucosa.libs.nets.spec import NetSpec, PictureSpec, Spec, StoredNet, TransformerSpec, batch_px
from mucosa.libs.nets.transformer import TransformerNet

MapNet = DenseNet | TransformerNet


def map_net(spec: NetSpec, weights: str = "none") -> MapNet:
    if isinstance(spec, TransformerSpec):
        return TransformerNet(spec, weights)
    return DenseNet(spec, weights)


def untrained(spec: NetSpec | PictureSpec) -> nn.Module:
    return map_net(spec) if isinstance(spec, NetSpec) else PictureNet(spec)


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
