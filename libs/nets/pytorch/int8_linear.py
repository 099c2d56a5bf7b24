"""Stores a transformer's linear layers in 8 bits, a form that ONNX Runtime runs directly."""

import copy

import torch
from torch import Tensor, nn

from mucosa.libs.nets.pytorch.transformer import TransformerNet

# Full-range weights overflow on CPUs without VNNI, which would then disagree with the others.
MAX_WEIGHT = 63


class Int8Linear(nn.Module):
    """Stands in for a linear layer during export, with 8-bit weights.

    Its input is quantized when the graph runs.
    """

    kernel: Tensor
    scale: Tensor

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        weight = linear.weight.detach().T
        self.register_buffer("scale", weight.abs().amax(0).clamp(min=1e-8) / MAX_WEIGHT)
        self.register_buffer("kernel", (weight / self.scale).round().to(torch.int8))
        self.bias = linear.bias

    def forward(self, tokens: Tensor) -> Tensor:
        """Records ONNX Runtime's quantized product in the exported graph, and computes nothing."""
        return torch.onnx.ops.symbolic(
            "com.microsoft::DynamicQuantizeMatMul",
            (tokens, self.kernel, self.scale, None, self.bias),
            dtype=tokens.dtype,
            shape=(*tokens.shape[:-1], len(self.scale)),
            version=1,
        )


def with_int8_linears(net: nn.Module) -> nn.Module:
    """Returns a transformer's copy with 8-bit linear layers, and any other net as it is."""
    if not isinstance(net, TransformerNet):
        return net
    net = copy.deepcopy(net)
    for name, layer in list(net.named_modules()):
        if isinstance(layer, nn.Linear):
            net.set_submodule(name, Int8Linear(layer))
    return net


def dequantized(state: dict[str, Tensor]) -> dict[str, Tensor]:
    """Turns the stored state of each `Int8Linear` back into that of a linear layer."""
    state = dict(state)
    for name in [name for name, tensor in state.items() if tensor.dtype == torch.int8]:
        layer = name.removesuffix("kernel")
        state[layer + "weight"] = (state.pop(name) * state.pop(layer + "scale")).T
    return state
