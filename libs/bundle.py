"""Model bundles: `model.json` and weights. Nothing in one is ever run as code."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from mucosa.libs.errors import InputError
from mucosa.libs.files import Location, digest, write_whole
from mucosa.libs.nets.spec import NetSpec, StoredNet

FORMAT_VERSION = 1
Card = TypeVar("Card", bound=BaseModel)


class _Listed(BaseModel):
    spec: NetSpec
    checksum: str


class _Header(BaseModel):
    nets: dict[str, _Listed]


def write_bundle(folder: Path, card: BaseModel, nets: Mapping[str, StoredNet]) -> None:
    for name, net in nets.items():
        write_whole(folder / f"{name}.safetensors", net.weights)
        write_whole(folder / f"{name}.onnx", net.graph)
    listed = {
        name: _Listed(spec=net.spec, checksum=digest(net.weights, net.graph))
        for name, net in nets.items()
    }
    document = {
        "format_version": FORMAT_VERSION,
        **card.model_dump(mode="json"),
        **_Header(nets=listed).model_dump(mode="json"),
    }
    # Last, so that a folder with a model.json is a whole bundle.
    write_whole(folder / "model.json", json.dumps(document, indent=2) + "\n")


def read_card(folder: Location, kind: type[Card]) -> Card:
    try:
        document: dict[str, Any] = json.loads((folder / "model.json").read_bytes())
        if document["format_version"] > FORMAT_VERSION:
            raise InputError(f"the model in {folder} is from a later release; upgrade Mucosa")
        return kind.model_validate(document)
    except (FileNotFoundError, NotADirectoryError) as error:
        raise InputError(
            f"{folder} holds no model.json; give a bundle's folder or 'starter'"
        ) from error
    except ValidationError as error:
        first = error.errors()[0]
        cause = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
        raise InputError(
            f"{folder / 'model.json'} is not this command's model ({cause})"
        ) from error
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{folder / 'model.json'} is damaged ({error!r})") from error


def read_nets(folder: Location) -> dict[str, StoredNet]:
    nets = {}
    for name, listed in read_card(folder, _Header).nets.items():
        try:
            weights, graph = (
                (folder / f"{name}.{end}").read_bytes() for end in ("safetensors", "onnx")
            )
        except FileNotFoundError as error:
            raise InputError(f"the model in {folder} lacks its {name}; copy it again") from error
        if digest(weights, graph) != listed.checksum:
            raise InputError(f"the {name} in {folder} does not match model.json; copy it again")
        nets[name] = StoredNet(listed.spec, weights, graph)
    return nets
