"""Turns a trained net into what a bundle stores."""

import contextlib
import functools
import io
import logging
import warnings

import onnx
import safetensors.torch
import torch
from onnxscript import ir, optimizer

from mucosa.libs.nets.pytorch.int8_linear import with_int8_linears
from mucosa.libs.nets.pytorch.runtime import untrained
from mucosa.libs.nets.spec import (
    ALIGN_PX,
    ClassifierSpec,
    DenseSpec,
    Spec,
    StoredNet,
    TransformerSpec,
)


def export_net(net: torch.nn.Module, spec: Spec) -> StoredNet[Spec]:
    """Returns the net's weights and its ONNX graph, and moves the net to the CPU.

    Convolutions are stored in half precision, and a transformer's linear layers in 8 bits.
    """
    state = {
        name: (tensor.half() if tensor.ndim == 4 else tensor).contiguous()
        for name, tensor in with_int8_linears(net.cpu()).state_dict().items()
    }
    return StoredNet(spec, safetensors.torch.save(state), _graph(spec))


@functools.cache
def _graph(spec: DenseSpec | ClassifierSpec) -> bytes:
    """Returns the ONNX graph of this architecture, which refers to its weights by name."""
    net = with_int8_linears(untrained(spec)).eval()
    weight_names = set(net.state_dict())
    # The leading axes are dynamic: the batch, and also a convolutional dense net's two sides.
    match spec:
        case TransformerSpec():
            shape = (2, spec.window_px, spec.window_px)
            dynamic_axes = 1
        case DenseSpec():
            shape = (2, 4 * ALIGN_PX, 6 * ALIGN_PX)
            dynamic_axes = 3
        case ClassifierSpec():
            shape = (2, spec.side_px, spec.side_px)
            dynamic_axes = 1
    example = torch.zeros(*shape, 3, dtype=torch.uint8)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        program = torch.onnx.export(
            net,
            (example,),
            input_names=["pixels"],
            dynamic_shapes=[dict.fromkeys(range(dynamic_axes), torch.export.Dim.DYNAMIC)],
            # Optimizing would merge weights under new names. ONNX Runtime does it on loading.
            optimize=False,
        )
    assert program is not None
    optimizer.inline(program.model)

    def should_fold(node: ir.Node) -> bool | None:
        # These weights are untrained, and a folded step would keep their values for good.
        reads_a_weight = any(value and value.name in weight_names for value in node.inputs)
        return False if reads_a_weight else None

    optimizer.fold_constants(program.model, should_fold=should_fold)
    optimizer.remove_unused_nodes(program.model)
    model = program.model_proto
    for tensor in model.graph.initializer:
        if tensor.name in weight_names:
            onnx.external_data_helper.set_external_data(tensor, location="safetensors")
            tensor.ClearField("raw_data")
    # The exporter's notes hold paths on the machine that trained the net.
    graph = model.graph
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        part.ClearField("metadata_props")
    graph.ClearField("value_info")
    serialized: bytes = model.SerializeToString()
    return serialized
