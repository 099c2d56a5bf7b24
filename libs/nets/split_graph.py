"""Cuts a classifier's graph in two, so that its front can run once for overlapping patches."""

from dataclasses import replace

import onnx
import safetensors.numpy

from mucosa.libs.errors import InputError
from mucosa.libs.nets.spec import SHARED_STRIDE_PX, ClassifierSpec, StoredNet

Stored = StoredNet[ClassifierSpec]


def stem_of(stored: Stored) -> Stored:
    """Takes a picture of any size, and gives (n, features, rows, columns) at the shared stride."""
    model, cut = _find_cut(stored)
    half = onnx.utils.Extractor(model).extract_model([model.graph.input[0].name], [cut])
    half.graph.ClearField("value_info")
    for end, axes in ((half.graph.input[0], (1, 2)), (half.graph.output[0], (2, 3))):
        for axis in axes:
            end.type.tensor_type.shape.dim[axis].dim_param = f"{end.name}_{axis}"
    return _with_graph(stored, half)


def head_of(stored: Stored) -> Stored:
    """Takes a patch's part of those features, and gives the logits."""
    model, cut = _find_cut(stored)
    for node in model.graph.node:
        if node.op_type == "Shape" and node.input[0] == model.graph.input[0].name:
            node.input[0] = cut  # it asks only for the size of the batch
    half = onnx.utils.Extractor(model).extract_model([cut], [model.graph.output[0].name])
    return _with_graph(stored, half)


def _find_cut(stored: Stored) -> tuple[onnx.ModelProto, str]:
    """The last map at that stride through which everything passes."""
    model = onnx.shape_inference.infer_shapes(onnx.load_from_string(stored.graph))
    nodes = [node for node in model.graph.node if node.op_type != "Shape"]
    sides = [stored.spec.side_px / SHARED_STRIDE_PX] * 2
    shapes = {
        each.name: [axis.dim_value for axis in each.type.tensor_type.shape.dim]
        for each in model.graph.value_info
    }
    last_use = {name: index for index, node in enumerate(nodes) for name in node.input}
    needed, cuts = {model.graph.input[0].name}, []
    for index, node in enumerate(nodes):
        if not needed.isdisjoint(node.input):
            needed = {name for name in (*needed, *node.output) if last_use.get(name, 0) > index}
            # Cut after this step, an 8-bit net's next layers would run in floats.
            if needed == set(node.output[:1]) and node.op_type != "DequantizeLinear":
                cuts += [name for name in needed if shapes.get(name, [])[2:] == sides]
    if not cuts:
        raise InputError(f"{stored.spec.backbone} has no map of features to share")
    return model, cuts[-1]


def _with_graph(stored: Stored, half: onnx.ModelProto) -> Stored:
    used = {each.name for each in half.graph.initializer}
    weights = safetensors.numpy.load(stored.weights)
    kept = safetensors.numpy.save({name: weights[name] for name in used & set(weights)})
    return replace(stored, weights=kept, graph=half.SerializeToString())
