"""Runs a stored net.

On a CPU it runs in ONNX Runtime, and torch is never imported.
"""

from typing import Generic

import numpy as np
import onnxruntime
import safetensors.numpy

from mucosa.libs.arrays import Array, Rgb
from mucosa.libs.nets.spec import Net, Spec, StoredNet, TransformerSpec, batch_px

onnxruntime.disable_telemetry_events()


class OnnxNet(Generic[Spec]):
    """Runs a stored net in ONNX Runtime, on one CPU core for each call."""

    batch_px = batch_px("cpu")

    def __init__(self, stored: StoredNet[Spec]) -> None:
        self.spec = stored.spec
        self._session = open_session(stored, onnxruntime.SessionOptions())
        self._input = self._session.get_inputs()[0].name

    def __call__(self, pixels: Rgb) -> Array:
        """Returns the logits for pixels of shape (n, height, width, 3)."""
        # A transformer's graph quantizes its input as a whole, so a picture's scores would depend
        # on the others in its batch.
        batches = pixels[:, np.newaxis] if isinstance(self.spec, TransformerSpec) else [pixels]
        logits = [self._session.run(None, {self._input: batch})[0] for batch in batches]
        return np.concatenate(logits)


def open_session(
    stored: StoredNet[Spec], options: onnxruntime.SessionOptions
) -> onnxruntime.InferenceSession:
    """Returns a single-threaded CPU session for the net's graph and its weights."""
    weights = {
        name: onnxruntime.OrtValue.ortvalue_from_numpy(
            array.astype(np.float32) if array.dtype == np.float16 else array
        )
        for name, array in safetensors.numpy.load(stored.weights).items()
        # The graph has no use for a batch norm's count of steps.
        if array.dtype != np.int64
    }
    options.add_external_initializers(list(weights), list(weights.values()))
    # Regions run side by side, which scales better than threads inside one.
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(stored.graph, options, providers=["CPUExecutionProvider"])


def load_net(stored: StoredNet[Spec], device: str) -> Net[Spec]:
    """Returns the net ready to run: in ONNX Runtime on a CPU, and in torch on a GPU."""
    if device == "cpu":
        return OnnxNet(stored)
    from mucosa.libs.nets.pytorch.runtime import TorchNet, restore

    return TorchNet(restore(stored).to(device), stored.spec)
