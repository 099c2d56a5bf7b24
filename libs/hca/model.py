"""A ganglion model, by reference: each process loads its nets once, when it needs them."""

import functools
import threading
from dataclasses import dataclass
from pathlib import Path

from mucosa.libs.bundle import read_card, read_nets
from mucosa.libs.errors import InputError
from mucosa.libs.files import Location, digest, file_name_for, locate
from mucosa.libs.hca.anatomy import IMMATURE
from mucosa.libs.hca.card import Card
from mucosa.libs.nets.run import load_net
from mucosa.libs.nets.spec import Net, NetSpec, StoredNet

SEGMENTER, PROPOSER, VERIFIER = "segmenter", "proposer", "verifier"
STARTER = "starter"
NET_FILES = [
    name + end for name in (SEGMENTER, PROPOSER, VERIFIER) for end in (".safetensors", ".onnx")
]

_loading = threading.Lock()


@dataclass(frozen=True)
class Model:
    source: str
    card: Card
    specs: dict[str, NetSpec]
    weights_digest: str
    device: str

    @property
    def identity(self) -> str:
        """Covers everything that decides a score."""
        return digest(self.weights_digest, self.specs, self.card.thresholds, self.card.context)

    @property
    def cautions(self) -> list[str]:
        """What every report must say."""
        cautions = list(self.card.trained_on.notes)
        if IMMATURE not in self.specs[PROPOSER].classes:
            cautions.append("This model has seen no immature ganglion cell, and may miss them.")
        if not self.card.trained_on.infants:
            cautions.append("No patient that it was trained on is known to be an infant.")
        if not self.card.context.calibrated:
            cautions.append("Its scores are not calibrated: there were too few cells to spare.")
        return cautions

    def net(self, name: str) -> Net:
        with _loading:
            return _running(self.source, self.weights_digest, self.device)[name]

    def stored_nets(self) -> dict[str, StoredNet]:
        return read_nets(_folder(self.source))


def load_model(source: str | Path = STARTER, device: str = "cpu") -> Model:
    """`source` is a bundle's folder, or `starter` for the one that ships with Mucosa."""
    source = STARTER if source == STARTER else str(locate(source))
    card, nets = read_card(_folder(source), Card), read_nets(_folder(source))
    if missing := {SEGMENTER, PROPOSER} - set(nets):
        raise InputError(f"the model in {source} has no {min(missing)}")
    return Model(
        source, card, {name: net.spec for name, net in nets.items()}, _digest(nets), device
    )


def fold_folder(bundle: Path, patient: str) -> Path:
    """Where a leave-one-out training keeps the model that has not seen this patient."""
    return bundle / "folds" / file_name_for(patient)


def unseen_by(model: Model, patient: str) -> str | None:
    """The source of `model`, or of one of its folds, that did not train on this patient."""
    if not model.card.trained_on.includes(patient):
        return model.source
    fold = fold_folder(Path(model.source), patient)
    return str(fold) if model.source != STARTER and fold.is_dir() else None


def _folder(source: str) -> Location:
    return Path(__file__).with_name(STARTER) if source == STARTER else locate(source)


def _digest(nets: dict[str, StoredNet]) -> str:
    return digest(*(part for net in nets.values() for part in (net.weights, net.graph)))


@functools.lru_cache(maxsize=4)
def _running(source: str, weights_digest: str, device: str) -> dict[str, Net]:
    nets = read_nets(_folder(source))
    if _digest(nets) != weights_digest:
        raise InputError(f"the model in {source} changed during the run; start again")
    return {name: load_net(net, device) for name, net in nets.items()}
