"""Runs a net in torch: batched and in half precision on a GPU."""

import safetensors.torch
import torch

from mucosa.libs.arrays import Array, Rgb
from mucosa.libs.nets.dense import DenseNet
from mucosa.libs.nets.spec import StoredNet


def restore(stored: StoredNet) -> DenseNet:
    net = DenseNet(stored.spec)
    net.load_state_dict(safetensors.torch.load(stored.weights))
    return net


class TorchNet:
    def __init__(self, net: DenseNet, *, half: bool | None = None) -> None:
        self.spec = net.spec
        self._net = net.eval().to(memory_format=torch.channels_last)
        self._device = net.device
        on_gpu = self._device.type == "cuda"
        self._half = on_gpu if half is None else half
        self.batch_px = 1 << (23 if on_gpu else 16)

    def __call__(self, pixels: Rgb) -> Array:
        with torch.inference_mode(), torch.autocast(self._device.type, torch.float16, self._half):
            # Bytes cross the bus, not floats.
            logits: Array = (
                self._net(torch.from_numpy(pixels).to(self._device)).float().cpu().numpy()
            )
        return logits
