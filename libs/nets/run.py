"""Runs a stored net. On a CPU that is ONNX Runtime, and torch is never imported."""

import numpy as np
import onnxruntime
import safetensors.numpy

from mucosa.libs.arrays import Array, Rgb
from mucosa.libs.nets.spec import Net, StoredNet

onnxruntime.disable_telemetry_events()


class OnnxNet:
    # A CPU is fastest on what fits its cache.
    batch_px = 1 << 16

    def __init__(self, stored: StoredNet) -> None:
        self.spec = stored.spec
        weights = safetensors.numpy.load(stored.weights)
        kept = {
            name: onnxruntime.OrtValue.ortvalue_from_numpy(array.astype(np.float32))
            for name, array in weights.items()
            if array.dtype.kind == "f"
        }
        options = onnxruntime.SessionOptions()
        options.add_external_initializers(list(kept), list(kept.values()))
        # Regions run side by side, which scales better than threads inside one.
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(
            stored.graph, options, providers=["CPUExecutionProvider"]
        )

    def __call__(self, pixels: Rgb) -> Array:
        logits: Array = self._session.run(None, {"pixels": pixels})[0]
        return logits


def load_net(stored: StoredNet, device: str) -> Net:
    if device == "cpu":
        return OnnxNet(stored)
    from mucosa.libs.nets.run_torch import TorchNet, restore

    return TorchNet(restore(stored).to(device))
