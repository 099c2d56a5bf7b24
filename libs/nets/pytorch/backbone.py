"""timm's models, without letting a name or a bundle make it call out."""

from typing import Any

import timm

from mucosa.libs.errors import InputError


def require_backbone(name: str) -> None:
    # timm would take other names as hub addresses.
    if ":" in name or not timm.is_model(name):
        raise InputError(f"timm has no backbone named '{name}'")


def is_transformer(name: str) -> bool:
    return timm.models.is_model_in_modules(name, ["vision_transformer"])


def create_backbone(name: str, weights: str, **options: Any) -> Any:
    """`weights` are `pretrained`, `none` or the path of a file."""
    require_backbone(name)
    try:
        return timm.create_model(
            name,
            pretrained=weights != "none",
            pretrained_cfg_overlay=None if weights in {"none", "pretrained"} else {"file": weights},
            **options,
        )
    except Exception as error:  # from the hub, the disk or the state dict
        raise InputError(
            f"the {weights} weights of {name} could not be loaded ({str(error)[:160]}); without "
            "internet, set weights= to a timm checkpoint file"
        ) from error
