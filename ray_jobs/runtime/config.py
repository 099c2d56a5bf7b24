"""Composes a job's config with Hydra, and checks it against the job's schema."""

import difflib
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar, get_origin

import yaml
from hydra import compose, initialize_config_module
from hydra.core.config_store import ConfigStore
from hydra.errors import HydraException
from omegaconf import MISSING, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from mucosa.conf.schema import JOBS, Job
from mucosa.libs.errors import InputError

Config = TypeVar("Config", bound=Job)
GROUPS = {"compute", "strategy", "preset"}


def job_name(schema: type[Job]) -> str:
    """Returns the name under which `JOBS` lists a schema, such as `hca_search`."""
    return next(name for name, job in JOBS.items() if job is schema)


def load_config(schema: type[Config], arguments: Sequence[str]) -> Config:
    """Returns a job's validated config from its defaults and `key=value` arguments."""
    fields = dict(_leaf_fields(schema))
    overrides: list[str] = []
    verbatim: dict[str, object] = {}
    for argument in arguments:
        key, equals, value = argument.partition("=")
        if not equals:
            raise InputError(f"'{argument}' is not key=value; put quotes around a path with spaces")
        if key not in fields.keys() | (GROUPS & schema.model_fields.keys()):
            close = difflib.get_close_matches(key, fields, 1)
            hint = f"did you mean {close[0]}=?" if close else "--help lists them"
            raise InputError(f"there is no key '{key}'; {hint}")
        annotation = fields[key].annotation if key not in GROUPS else None
        # Text bypasses Hydra's grammar, which would reject `slide (2).svs` or read 007 as 7.
        if annotation in (str, str | None):
            verbatim[key] = value
        elif get_origin(annotation) in (dict, list, tuple):
            verbatim[key] = _parse_collection(key, value)
        else:
            overrides.append(argument)
    values = _compose(schema, overrides)
    for key, parsed in verbatim.items():
        _parent_of(values, key)[key.rpartition(".")[2]] = parsed
    if missing := [f"{key}=" for key, value in values.items() if value == MISSING]:
        raise InputError(f"give {' and '.join(missing)}, as in: {_example(schema)}")
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        faults = (f"{'.'.join(map(str, item['loc']))}: {item['msg']}" for item in error.errors())
        raise InputError("; ".join(faults)) from error


def group_option(group: str, name: str) -> dict[str, Any]:
    """Returns the values that `group=name` would set."""
    try:
        with initialize_config_module("mucosa.conf", version_base="1.3"):
            values: Any = OmegaConf.to_container(compose(f"{group}/{name}"))
    except HydraException as error:
        raise InputError(f"there is no {group} named '{name}'") from error
    return dict(values[group])


def help_text(schema: type[Job]) -> str:
    """Returns a job's `--help`: its summary, each key with its default, and an example."""
    values = _compose(schema, [])
    listed_first = ("data", "model", "out")
    lines = []
    for key, field in sorted(
        _leaf_fields(schema), key=lambda item: ("." in item[0], item[0] not in listed_first)
    ):
        default = _parent_of(values, key)[key.rpartition(".")[2]]
        if default == MISSING:
            note = " (required)"
        elif default in (None, [], {}):
            note = ""
        else:
            note = f" [{default}]"
        lines.append(f"  {key:25}{field.description}{note}")
    return "\n".join([f"{schema.__doc__}\n", *lines, f"\nexample: {_example(schema)}"])


def _example(schema: type[Job]) -> str:
    return f"mucosa {job_name(schema).replace('_', ' ')} {schema.example}"


def _parse_collection(key: str, text: str) -> object:
    try:
        value = yaml.load(text, yaml.BaseLoader)  # This loader keeps every scalar as text.
    except yaml.YAMLError as error:
        raise InputError(f"{key}={text} is neither [a, b] nor {{a: b}}") from error
    return [value] if isinstance(value, str) else value


def _compose(schema: type[Job], overrides: list[str]) -> dict[str, Any]:
    """Merges the schema's defaults, the job's YAML file and the overrides, in that order."""
    defaults: dict[str, Any] = {}
    for key, field in _leaf_fields(schema):
        if not field.is_required():
            _parent_of(defaults, key)[key.rpartition(".")[2]] = field.default
    for name, field in schema.model_fields.items():
        if isinstance(field.default, BaseModel):
            defaults[name] = field.default
    ConfigStore.instance().store("schema", to_jsonable_python(defaults))
    try:
        with initialize_config_module("mucosa.conf", version_base="1.3"):
            values: Any = OmegaConf.to_container(compose(job_name(schema), overrides), resolve=True)
    except (HydraException, OmegaConfBaseException) as error:
        raise InputError(" ".join(str(error).split("\n\nConfig search")[0].split())) from error
    return dict(values)


def _leaf_fields(schema: type[BaseModel], prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    """Yields each field with its dotted key, and descends into nested models."""
    for name, field in schema.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            yield from _leaf_fields(field.annotation, f"{prefix}{name}.")
        else:
            yield prefix + name, field


def _parent_of(values: dict[str, Any], key: str) -> dict[str, Any]:
    """Returns the mapping that holds the last part of a dotted key, and creates it if needed."""
    for group in key.split(".")[:-1]:
        values = values.setdefault(group, {})
    return values
