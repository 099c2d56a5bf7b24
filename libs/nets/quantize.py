"""Makes an 8-bit copy of a stored net, for CPUs."""

import itertools
import logging
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import safetensors.numpy
from onnxruntime import quantization

from mucosa.libs.arrays import Rgb
from mucosa.libs.nets.runtime import open_session
from mucosa.libs.nets.spec import DenseSpec, Spec, StoredNet


class _CalibrationReader:
    """Gives pictures to ONNX Runtime's calibration, one at a time."""

    def __init__(self, pictures: Iterable[Rgb]) -> None:
        self._pictures = iter(pictures)

    def get_next(self) -> dict[str, Rgb] | None:
        return next(({"pixels": picture[np.newaxis]} for picture in self._pictures), None)


def quantize(stored: StoredNet[Spec], examples: Iterable[Rgb]) -> StoredNet[Spec]:
    """Returns a statically quantized 8-bit copy of the net.

    The range of each layer is calibrated on `examples`. The copy's weights are inside its graph.
    """
    with tempfile.TemporaryDirectory() as folder:
        merged = Path(folder, "merged.onnx")
        quantized = Path(folder, "small.onnx")
        options = onnxruntime.SessionOptions()
        # This level folds each batch norm into its convolution.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = str(merged)
        open_session(stored, options)
        model = onnx.load(merged)
        _add_empty_channel(model.graph)
        onnx.save(model, merged)
        nodes = model.graph.node
        # The normalisation of the input, and a dense net's head, need all their precision.
        kept_in_float = list(itertools.takewhile(lambda node: node.op_type != "Conv", nodes))
        if isinstance(stored.spec, DenseSpec):
            kept_in_float += _head(nodes)
        # The quantizer would advise optimizing the graph first, which has been done above.
        logging.disable(logging.WARNING)
        try:
            quantization.quantize_static(
                merged,
                quantized,
                _CalibrationReader(examples),
                op_types_to_quantize=["Conv", "Add", "Relu", "MaxPool"],
                nodes_to_exclude=[node.name for node in kept_in_float],
                per_channel=True,
                # Full-range weights overflow on CPUs without VNNI, which would then disagree.
                reduce_range=True,
                # Taking each layer's usual range, not its widest, cuts the error to a quarter.
                extra_options={"CalibMovingAverage": True},
                activation_type=quantization.QuantType.QUInt8,
            )
        finally:
            logging.disable(logging.NOTSET)
        graph = onnx.load(quantized).SerializeToString()
    return StoredNet(stored.spec, safetensors.numpy.save({}), graph)


def _head(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    """Yields the convolutions that are not the backbone's, and all that follows from them."""
    outputs: set[str] = set()
    for node in nodes:
        is_head_conv = node.op_type == "Conv" and "backbone." not in node.input[1]
        if is_head_conv or outputs.intersection(node.input):
            outputs.update(node.output)
            yield node


def _add_empty_channel(graph: onnx.GraphProto) -> None:
    """Pads the first convolution's three colours to four, which the fast 8-bit kernels need."""
    index, first = next((i, node) for i, node in enumerate(graph.node) if node.op_type == "Conv")
    kernel = next(tensor for tensor in graph.initializer if tensor.name == first.input[1])
    before, after = (0, 0, 0, 0), (0, 1, 0, 0)
    padded = np.pad(onnx.numpy_helper.to_array(kernel), np.transpose([before, after]))
    kernel.CopyFrom(onnx.numpy_helper.from_array(padded, kernel.name))
    graph.initializer.append(onnx.numpy_helper.from_array(np.array(before + after), "pads"))
    pad = onnx.helper.make_node("Pad", [first.input[0], "pads"], ["padded"], "pad")
    first.input[0] = "padded"
    graph.node.insert(index, pad)
