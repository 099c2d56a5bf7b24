"""Cuts a classifier's graph in two, so that its stem can run once for overlapping patches."""

from dataclasses import replace

import onnx
import safetensors.numpy

from mucosa.libs.errors import InputError
from mucosa.libs.nets.spec import SHARED_STRIDE_PX, ClassifierSpec, StoredNet

Stored = StoredNet[ClassifierSpec]


def stem_of(stored: Stored) -> Stored:
    """Returns the classifier's layers down to the shared stride, as a net of their own.

    It takes pictures of any size, and gives features of shape (n, channels, rows, columns).
    """
    model, cut = _find_cut(stored)
    stem = onnx.utils.Extractor(model).extract_model([model.graph.input[0].name], [cut])
    stem.graph.ClearField("value_info")
    # The height and the width become dynamic. Channels come last in the input only.
    for tensor, axes in ((stem.graph.input[0], (1, 2)), (stem.graph.output[0], (2, 3))):
        for axis in axes:
            tensor.type.tensor_type.shape.dim[axis].dim_param = f"{tensor.name}_{axis}"
    return _with_graph(stored, stem)


def head_of(stored: Stored) -> Stored:
    """Returns the layers after the stem, which turn one patch's features into its logits."""
    model, cut = _find_cut(stored)
    for node in model.graph.node:
        if node.op_type == "Shape" and node.input[0] == model.graph.input[0].name:
            # This node asks only for the batch size, which the features have too.
            node.input[0] = cut
    head = onnx.utils.Extractor(model).extract_model([cut], [model.graph.output[0].name])
    return _with_graph(stored, head)


def _find_cut(stored: Stored) -> tuple[onnx.ModelProto, str]:
    """Returns the model, and the name of the feature map to cut it at.

    That is the last map at the shared stride which no connection bypasses.
    """
    model = onnx.shape_inference.infer_shapes(onnx.load_from_string(stored.graph))
    nodes = [node for node in model.graph.node if node.op_type != "Shape"]
    sides = [stored.spec.side_px / SHARED_STRIDE_PX] * 2
    shapes = {
        tensor.name: [axis.dim_value for axis in tensor.type.tensor_type.shape.dim]
        for tensor in model.graph.value_info
    }
    last_use = {name: index for index, node in enumerate(nodes) for name in node.input}
    # These tensors derive from the input, and a later node still reads them.
    needed = {model.graph.input[0].name}
    cuts = []
    for index, node in enumerate(nodes):
        if not needed.isdisjoint(node.input):
            needed = {name for name in (*needed, *node.output) if last_use.get(name, 0) > index}
            # A cut after dequantizing would make an 8-bit net's next layers run in floats.
            if needed == set(node.output[:1]) and node.op_type != "DequantizeLinear":
                cuts += [name for name in needed if shapes.get(name, [])[2:] == sides]
    if not cuts:
        raise InputError(f"{stored.spec.backbone} has no map of features to share")
    return model, cuts[-1]


def _with_graph(stored: Stored, model: onnx.ModelProto) -> Stored:
    """Returns the net with this graph, and only those of its weights that the graph uses."""
    used = {tensor.name for tensor in model.graph.initializer}
    weights = safetensors.numpy.load(stored.weights)
    kept = safetensors.numpy.save({name: weights[name] for name in used & set(weights)})
    return replace(stored, weights=kept, graph=model.SerializeToString())
