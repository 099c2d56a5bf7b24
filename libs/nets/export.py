"""Turns a trained net into what a bundle stores."""

import contextlib
import functools
import io
import logging
import warnings

import onnx
import safetensors.torch
import torch
from onnxscript import optimizer

from mucosa.libs.nets.run_torch import untrained
from mucosa.libs.nets.spec import ALIGN_PX, NetSpec, PictureSpec, Spec, StoredNet


def store(net: torch.nn.Module, spec: Spec) -> StoredNet[Spec]:
    """Kernels are kept in half precision, which halves a bundle; the statistics are not."""
    state = {
        name: (tensor.half() if tensor.ndim == 4 else tensor).contiguous()
        for name, tensor in net.cpu().state_dict().items()
    }
    return StoredNet(spec, safetensors.torch.save(state), _graph(spec))


@functools.cache
def _graph(spec: NetSpec | PictureSpec) -> bytes:
    net = untrained(spec).eval()
    weight_names = set(net.state_dict())
    is_dense = isinstance(spec, NetSpec)
    size = (4 * ALIGN_PX, 6 * ALIGN_PX) if isinstance(spec, NetSpec) else (spec.side_px,) * 2
    example = torch.zeros(2, *size, 3, dtype=torch.uint8)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        program = torch.onnx.export(
            net,
            (example,),
            input_names=["pixels"],
            dynamic_shapes=[dict.fromkeys(range(3 if is_dense else 1), torch.export.Dim.DYNAMIC)],
            # That would merge weights under new names. ONNX Runtime merges them when it loads.
            optimize=False,
        )
    assert program is not None
    optimizer.inline(program.model)
    optimizer.fold_constants(program.model)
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
