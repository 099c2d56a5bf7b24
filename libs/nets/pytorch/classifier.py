"""Defines the net that classifies a whole picture, with any timm model as its backbone."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from mucosa.libs.arrays import Array
from mucosa.libs.errors import InputError
from mucosa.libs.nets.pytorch.backbone import create_backbone
from mucosa.libs.nets.spec import ClassifierSpec


class ClassifierNet(nn.Module):
    """Normalises a picture as its backbone expects, and gives a logit for each class."""

    mean: Tensor
    spread: Tensor  # the standard deviation
    prototypes: Tensor

    def __init__(self, spec: ClassifierSpec, weights: str = "none") -> None:
        super().__init__()
        self.spec = spec
        self.backbone = create_backbone(spec.backbone, weights, num_classes=len(spec.classes))
        config = self.backbone.pretrained_cfg
        if config.get("fixed_input_size") and config["input_size"][-1] != spec.side_px:
            raise InputError(
                f"{spec.backbone} takes only {config['input_size'][-1]} px pictures, "
                f"not {spec.side_px} px; choose another backbone or strategy"
            )
        self.register_buffer("mean", 255 * torch.tensor(config["mean"]))
        self.register_buffer("spread", 255 * torch.tensor(config["std"]))
        if spec.prototypes:
            shape = spec.prototypes, self.backbone.head_hidden_size
            self.register_buffer("prototypes", torch.zeros(shape))

    def without_classes(self) -> "ClassifierNet":
        """Returns a copy that gives the features which the last layer is given."""
        trunk = ClassifierNet(self.spec.model_copy(update={"classes": (), "prototypes": 0}))
        trunk.load_state_dict(self.state_dict(), strict=False)
        return trunk

    def with_prototypes(self, prototypes: Array) -> "ClassifierNet":
        """Returns a copy that also says how far a picture lies from these features."""
        net = ClassifierNet(self.spec.model_copy(update={"prototypes": len(prototypes)}))
        net.load_state_dict(self.state_dict() | {"prototypes": torch.from_numpy(prototypes)})
        return net

    def set_last_layer(self, weights: Array, bias: float) -> None:
        """Makes the second class's logit exceed the first's by this function of the features."""
        layer = self.backbone.get_classifier()
        with torch.no_grad():
            layer.weight[0] = 0
            layer.bias[0] = 0
            layer.weight[1] = torch.from_numpy(weights).view_as(layer.weight[1])
            layer.bias[1] = bias

    def forward(self, pixels: Tensor) -> Tensor:
        """Returns the logits, followed by the distance from the nearest prototype if there are any.

        The pixels are (n, side, side, 3), from 0 to 255, in any dtype.
        """
        scaled = ((pixels.float() - self.mean) / self.spread).permute(0, 3, 1, 2)
        maps = self.backbone.forward_features(scaled)
        logits: Tensor = self.backbone.forward_head(maps)
        if not self.spec.prototypes:
            return logits
        features = self.backbone.forward_head(maps, pre_logits=True).float()
        return torch.cat([logits.float(), distance_to(self.prototypes, features)[:, None]], dim=1)


def unit_features(features: Tensor) -> Tensor:
    """Takes the signed square root of each row, and scales it to length 1.

    The square root keeps a few strong features from deciding a distance.
    """
    return functional.normalize(features.sign() * features.abs().sqrt(), dim=1)


def distance_to(prototypes: Tensor, features: Tensor) -> Tensor:
    """Returns the cosine distance of each row of features from its nearest prototype."""
    return 1 - (unit_features(features) @ prototypes.T).amax(1)
