"""Reads and writes model bundles: `model.json` and weights. Nothing in one is run as code."""

import functools
import json
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Generic, Self, TypeVar

from pydantic import BaseModel, ValidationError

from mucosa.libs.domain_shift import DEFAULT_LIMITS, Appearance, Limits, fit_limits
from mucosa.libs.errors import InputError
from mucosa.libs.io.files import Location, content_digest, digest, to_path, write_atomic
from mucosa.libs.nets.spec import ClassifierSpec, DenseSpec, Net, Spec, StoredNet, TransformerSpec

FORMAT_VERSION = 2
STARTER = "starter"
INT8_SUFFIX = "-int8"

# Such a function makes a part of a net into a net of its own.
SubnetFn = Callable[[StoredNet[Any]], StoredNet[Any]]
_load_lock = threading.Lock()
_wrappers: list[Callable[[Net[Any]], Net[Any]]] = []


class TrainedOn(BaseModel, frozen=True):
    """Describes the data that a model was trained on."""

    description: str
    # These are digests of the patients' names, which are enough to refuse a test on them.
    patients: list[str]
    notes: list[str] = []
    # Within these ranges, each measure of stain and scan counts as like the training tissue.
    appearance: dict[str, tuple[float, float]] | None = None

    @property
    def limits(self) -> Limits:
        """Returns the ranges of appearance of the training tissue, or the usual ones if unknown."""
        return DEFAULT_LIMITS if self.appearance is None else self.appearance

    @classmethod
    def of(
        cls,
        description: str,
        patients: Iterable[str],
        ancestor: "TrainedOn | None" = None,
        appearances: Sequence[Appearance] | None = None,
        **more: object,
    ) -> Self:
        """Describes a training on these patients. `more` holds further fields.

        A model that continues from an `ancestor` has seen that one's patients too.
        """
        seen = {*map(digest, patients), *(ancestor.patients if ancestor else ())}
        if ancestor:
            description += f", continuing from a model of {ancestor.description}"
        if appearances is not None:
            more["appearance"] = fit_limits(appearances, ancestor.limits if ancestor else {})
        return cls.model_validate({"description": description, "patients": sorted(seen), **more})

    def includes(self, patient: str) -> bool:
        """Returns whether the model was trained on a patient of this name."""
        return digest(patient) in self.patients

    def notice(self, cautions: list[str]) -> str:
        """Returns a sentence on the training data, followed by the cautions."""
        return " ".join([f"The model was trained on {self.description}.", *cautions])


class BaseCard(BaseModel, frozen=True):
    """Holds the part of `model.json` that the cards of all bundles share."""

    trained_on: TrainedOn


Card = TypeVar("Card", bound=BaseCard)
Document = TypeVar("Document", bound=BaseModel)


class _NetEntry(BaseModel):
    spec: TransformerSpec | DenseSpec | ClassifierSpec
    checksum: str


class _Header(BaseModel):
    nets: dict[str, _NetEntry]


@dataclass(frozen=True)
class Bundle(Generic[Card, Spec]):
    """Refers to a stored model. Each process loads a net once, when it needs it."""

    card_kind: ClassVar[type[BaseModel]]
    needed_nets: ClassVar[tuple[str, ...]]
    starter: ClassVar[Location | None] = None

    source: str
    card: Card
    specs: dict[str, Spec]
    weights_digest: str
    device: str

    @classmethod
    def load(cls, source: str | Location = STARTER, device: str = "cpu") -> Self:
        """Reads and checks a bundle.

        `source` is a bundle's folder, or `starter` for the one that ships with Mucosa.
        """
        source = resolve_source(source)
        card: Any = read_card(cls._folder(source), cls.card_kind)
        nets = read_nets(cls._folder(source))
        if missing := set(cls.needed_nets) - set(nets):
            raise InputError(f"the model in {source} has no {min(missing)}")
        specs = {name: net.spec for name, net in nets.items()}
        return cls(source, card, specs, _weights_digest(nets), device)

    @property
    def identity(self) -> str:
        """Returns a digest of everything that decides a score."""
        return content_digest(self.weights_digest, self.specs, self.card.trained_on.appearance)

    @property
    def cautions(self) -> list[str]:
        """Returns the warnings that every report must carry."""
        return []

    @property
    def notice(self) -> str:
        """Returns a report's text on the training data and the cautions."""
        return self.card.trained_on.notice(self.cautions)

    @property
    def about(self) -> dict[str, str]:
        """Returns the source, identity and notice, by which a result names its model."""
        return {"source": self.source, "identity": self.identity, "notice": self.notice}

    def on(self, device: str) -> Self:
        """Returns the same model, set to run on another device."""
        return replace(self, device=device)

    def net(self, name: str, part: SubnetFn | None = None) -> Net[Spec]:
        """Returns the named net, or the `part` of it, ready to run on the model's device."""
        with _load_lock:
            net = _load_cached(
                self._folder(self.source), self.weights_digest, name, part, self.device
            )
        return _wrappers[0](net) if _wrappers else net

    def fastest_net(self, name: str) -> Net[Spec]:
        """Returns the named net, or on a CPU its 8-bit copy if the training kept one."""
        has_copy = self.device == "cpu" and name + INT8_SUFFIX in self.specs
        return self.net(name + INT8_SUFFIX if has_copy else name)

    def stored_nets(self) -> dict[str, StoredNet[Spec]]:
        """Reads the spec, weights and graph of every net, by name."""
        return read_nets(self._folder(self.source))

    @classmethod
    def _folder(cls, source: str) -> Location:
        # This is looked up each time: a worker may have Mucosa in another place than its driver.
        if source != STARTER:
            return to_path(source)
        if cls.starter is None:
            raise InputError("this command has no starter model; train one, and give its folder")
        return cls.starter


def resolve_source(source: str | Location) -> str:
    """Returns `starter` as it is, and any other source as an absolute path or a URL."""
    return STARTER if source == STARTER else str(to_path(source))


def wrap_every_net(wrapper: Callable[[Net[Any]], Net[Any]]) -> None:
    """Makes every bundle in this process pass its nets through `wrapper` from now on.

    A server does this to batch the calls of several requests.
    """
    _wrappers[:] = [wrapper]


def net_files(*names: str) -> list[str]:
    """Returns the names of the files that may hold these nets and their 8-bit copies."""
    return [
        name + variant + extension
        for name in names
        for variant in ("", INT8_SUFFIX)
        for extension in (".safetensors", ".onnx")
    ]


def write_bundle(folder: Location, card: BaseModel, nets: Mapping[str, StoredNet[Any]]) -> None:
    """Writes each net's weights and graph, and a `model.json` with the card and the checksums."""
    for name, net in nets.items():
        write_atomic(folder / f"{name}.safetensors", net.weights)
        write_atomic(folder / f"{name}.onnx", net.graph)
    entries = {
        name: _NetEntry(spec=net.spec, checksum=digest(net.weights, net.graph))
        for name, net in nets.items()
    }
    document = {
        "format_version": FORMAT_VERSION,
        **card.model_dump(mode="json"),
        **_Header(nets=entries).model_dump(mode="json"),
    }
    # This is written last, so that a folder with a model.json is a whole bundle.
    write_atomic(folder / "model.json", json.dumps(document, indent=2) + "\n")


def read_card(folder: Location, kind: type[Document]) -> Document:
    """Reads a bundle's `model.json` as `kind`, or raises `InputError` with the reason."""
    try:
        document: dict[str, Any] = json.loads((folder / "model.json").read_bytes())
        if document["format_version"] > FORMAT_VERSION:
            raise InputError(f"the model in {folder} is from a later release; upgrade Mucosa")
        return kind.model_validate(document)
    except (FileNotFoundError, NotADirectoryError) as error:
        raise InputError(f"{folder} holds no model.json; give a bundle's folder") from error
    except ValidationError as error:
        first = error.errors()[0]
        cause = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
        raise InputError(
            f"{folder / 'model.json'} is not this command's model ({cause})"
        ) from error
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{folder / 'model.json'} is damaged ({error!r})") from error


def read_nets(folder: Location) -> dict[str, StoredNet[Any]]:
    """Reads every net of a bundle, and checks it against its checksum in `model.json`."""
    nets = {}
    for name, entry in read_card(folder, _Header).nets.items():
        try:
            weights, graph = (
                (folder / f"{name}.{extension}").read_bytes()
                for extension in ("safetensors", "onnx")
            )
        except FileNotFoundError as error:
            raise InputError(f"the model in {folder} lacks its {name}; copy it again") from error
        if digest(weights, graph) != entry.checksum:
            raise InputError(f"the {name} in {folder} does not match model.json; copy it again")
        nets[name] = StoredNet(entry.spec, weights, graph)
    return nets


def _weights_digest(nets: Mapping[str, StoredNet[Any]]) -> str:
    return digest(*(part for net in nets.values() for part in (net.weights, net.graph)))


@functools.lru_cache(maxsize=8)
def _load_cached(
    folder: Location, weights_digest: str, name: str, part: SubnetFn | None, device: str
) -> Net[Any]:
    from mucosa.libs.nets.runtime import load_net  # A model without nets needs no runtime.

    nets = read_nets(folder)
    if _weights_digest(nets) != weights_digest:
        raise InputError(f"the model in {folder} changed during the run; start again")
    return load_net(part(nets[name]) if part else nets[name], device)
