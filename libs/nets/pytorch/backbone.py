"""Creates timm's models, without letting a name or a bundle point timm at a hub."""

from typing import Any

import timm

from mucosa.libs.errors import InputError


def require_backbone(name: str) -> None:
    """Raises `InputError` unless timm itself defines a model of this name."""
    # timm would take other names as hub addresses.
    if ":" in name or not timm.is_model(name):
        raise InputError(f"timm has no backbone named '{name}'")


def is_transformer(name: str) -> bool:
    """Returns whether the name is that of one of timm's plain vision transformers."""
    return timm.models.is_model_in_modules(name, ["vision_transformer"])


def create_backbone(name: str, weights: str, **options: Any) -> Any:
    """Returns the named timm model, created with `options`.

    `weights` is `pretrained`, `none` or the path of a file.
    """
    require_backbone(name)
    try:
        return timm.create_model(
            name,
            pretrained=weights != "none",
            pretrained_cfg_overlay=None if weights in {"none", "pretrained"} else {"file": weights},
            **options,
        )
    except Exception as error:  # It may come from the hub, the disk or the state dict.
        raise InputError(
            f"the {weights} weights of {name} could not be loaded ({str(error)[:160]}); without "
            "internet, set weights= to a timm checkpoint file"
        ) from error
