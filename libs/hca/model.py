"""A ganglion model, and the folds of a leave-one-out training."""

from pathlib import Path

from mucosa.libs.bundle import STARTER, Bundle
from mucosa.libs.cells.slide_scan import SEGMENTER
from mucosa.libs.hca.anatomy import IMMATURE, OTHER, SQUAMOUS
from mucosa.libs.hca.card import HcaCard
from mucosa.libs.io.files import Location, content_digest, file_name_for, to_path
from mucosa.libs.nets.spec import DenseSpec

PROPOSER, VERIFIER = "proposer", "verifier"


class HcaModel(Bundle[HcaCard, DenseSpec]):
    card_kind, needed_nets = HcaCard, (SEGMENTER, PROPOSER)
    starter = Path(__file__).with_name(STARTER)

    @property
    def identity(self) -> str:
        return content_digest(super().identity, self.card.thresholds, self.card.context)

    @property
    def cautions(self) -> list[str]:
        cautions, layers = list(self.card.trained_on.notes), self.specs[SEGMENTER].classes
        if IMMATURE not in self.specs[PROPOSER].classes:
            cautions.append("This model has seen no immature ganglion cell, and may miss them.")
        if unknown := [each for each in (SQUAMOUS, OTHER) if each not in layers]:
            cautions.append(f"Its map knows no {' or '.join(unknown).lower()}, so check the site.")
        if not self.card.trained_on.infants:
            cautions.append("No patient that it was trained on is known to be an infant.")
        if not self.card.context.calibrated:
            cautions.append("Its scores are not calibrated: there were too few cells to spare.")
        return cautions


load_model = HcaModel.load


def fold_folder(bundle: Location, patient: str) -> Location:
    """Where a leave-one-out training keeps the model that has not seen this patient."""
    return bundle / "folds" / file_name_for(patient)


def unseen_by(model: HcaModel, patient: str) -> str | None:
    """The source of `model`, or of one of its folds, that did not train on this patient."""
    if not model.card.trained_on.includes(patient):
        return model.source
    fold = fold_folder(to_path(model.source), patient)
    return str(fold) if model.source != STARTER and fold.is_dir() else None
