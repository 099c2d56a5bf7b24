"""The net that classifies a whole picture: any timm model."""

import torch
from torch import Tensor, nn

from mucosa.libs.arrays import Array
from mucosa.libs.errors import InputError
from mucosa.libs.nets.backbone import create_backbone
from mucosa.libs.nets.spec import PictureSpec


class PictureNet(nn.Module):
    mean: Tensor
    spread: Tensor

    def __init__(self, spec: PictureSpec, weights: str = "none") -> None:
        super().__init__()
        self.spec = spec
        self.backbone = create_backbone(spec.backbone, weights, num_classes=len(spec.classes))
        known = self.backbone.pretrained_cfg
        if known.get("fixed_input_size") and known["input_size"][-1] != spec.side_px:
            raise InputError(
                f"{spec.backbone} takes only {known['input_size'][-1]} px pictures, "
                f"not {spec.side_px} px; choose another backbone or strategy"
            )
        self.register_buffer("mean", 255 * torch.tensor(known["mean"]))
        self.register_buffer("spread", 255 * torch.tensor(known["std"]))

    def set_last_layer(self, weights: Array, bias: float) -> None:
        """Makes the second class's logit exceed the first's by this function of the features."""
        layer = self.backbone.get_classifier()
        with torch.no_grad():
            layer.weight[0], layer.bias[0] = 0, 0
            layer.weight[1], layer.bias[1] = (
                torch.from_numpy(weights).view_as(layer.weight[1]),
                bias,
            )

    def forward(self, pixels: Tensor) -> Tensor:
        """Takes (n, side, side, 3) from 0 to 255, in any dtype."""
        scaled = (pixels.float() - self.mean) / self.spread
        logits: Tensor = self.backbone(scaled.permute(0, 3, 1, 2))
        return logits
