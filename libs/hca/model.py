"""Loads a ganglion model, and finds the folds of a leave-one-out training."""

from pathlib import Path

from mucosa.libs.bundle import STARTER, Bundle
from mucosa.libs.cells.slide_scan import SEGMENTER
from mucosa.libs.hca.anatomy import IMMATURE, OTHER, SQUAMOUS
from mucosa.libs.hca.card import HcaCard
from mucosa.libs.io.files import Location, content_digest, file_name_for, to_path
from mucosa.libs.nets.spec import DenseSpec

PROPOSER = "proposer"
VERIFIER = "verifier"


class HcaModel(Bundle[HcaCard, DenseSpec]):
    """Refers to a bundle with a layer segmenter, a proposal net and usually a verifier."""

    card_kind = HcaCard
    needed_nets = SEGMENTER, PROPOSER
    starter = Path(__file__).with_name(STARTER)

    @property
    def identity(self) -> str:
        """Returns a digest of the nets, the thresholds and the context model."""
        return content_digest(super().identity, self.card.thresholds, self.card.context)

    @property
    def cautions(self) -> list[str]:
        """Returns the training's notes, and a warning for each thing that the training lacked."""
        cautions = list(self.card.trained_on.notes)
        layers = self.specs[SEGMENTER].classes
        if IMMATURE not in self.specs[PROPOSER].classes:
            cautions.append("This model has seen no immature ganglion cell, and may miss them.")
        if unknown := [name for name in (SQUAMOUS, OTHER) if name not in layers]:
            cautions.append(f"Its map knows no {' or '.join(unknown).lower()}, so check the site.")
        if not self.card.trained_on.infants:
            cautions.append("No patient that it was trained on is known to be an infant.")
        if not self.card.context.calibrated:
            cautions.append("Its scores are not calibrated: there were too few cells to spare.")
        return cautions


load_model = HcaModel.load


def fold_folder(bundle: Location, patient: str) -> Location:
    """Returns where a leave-one-out training keeps the model that has not seen this patient."""
    return bundle / "folds" / file_name_for(patient)


def unseen_by(model: HcaModel, patient: str) -> str | None:
    """Returns the source of the model or fold that did not train on this patient, or None."""
    if not model.card.trained_on.includes(patient):
        return model.source
    fold = fold_folder(to_path(model.source), patient)
    return str(fold) if model.source != STARTER and fold.is_dir() else None
