"""Loads, saves and runs the mRNA model, whose bundle is `model.json` and a safetensors file."""

import dataclasses
from typing import Any

import numpy as np
import safetensors.numpy

from mucosa.libs.arrays import Array
from mucosa.libs.bundle import read_card, write_bundle
from mucosa.libs.errors import InputError
from mucosa.libs.io.files import Location, content_digest, digest, to_path, write_atomic
from mucosa.libs.mrna.classifiers import Forest, Linear
from mucosa.libs.mrna.profile import Profile
from mucosa.libs.mrna.scorer import FittedModel, LinearScore, ScoreCard, Scorer
from mucosa.libs.mrna.scoring import Score, score_source
from mucosa.libs.mrna.sources import read_source

ARRAYS = "scorers.safetensors"
# This maps the prefix of each stored array's key to the field of `Scorer` that holds the array.
FIELD_BY_PREFIX = {
    "decider": "classifier",
    "evidence": "evidence",
    "marker": "marker",
    "profile": "profile",
}


class ScoreModel(FittedModel):
    """Scores NanoString lanes with a trained model, and reads and writes its bundle."""

    def predict(self, data: str) -> list[Score]:
        """Returns a score for each sample in a file, a folder or a manifest.

        A model of several sites needs a manifest, which gives each lane's patient and site.
        """
        return score_source(self, read_source(data))

    @property
    def about(self) -> dict[str, str]:
        """Returns the model's identity, and the notice about what it was trained on."""
        card = self.card
        arrays = digest(self._serialise_arrays())
        identity = content_digest(arrays, card.layout, card.reference, card.scorers, card.recipe.qc)
        return {"identity": identity, "notice": card.trained_on.notice(card.trained_on.notes)}

    def save(self, folder: Location) -> None:
        """Writes the bundle to a folder, with the arrays' checksum in `model.json`."""
        arrays = self._serialise_arrays()
        write_atomic(folder / ARRAYS, arrays)
        write_bundle(folder, self.card.model_copy(update={"checksum": digest(arrays)}), {})

    @classmethod
    def load(cls, source: str | Location) -> "ScoreModel":
        """Reads a bundle, and refuses it if its arrays do not match their checksum."""
        folder = to_path(source)
        card = read_card(folder, ScoreCard)
        content = (folder / ARRAYS).read_bytes() if (folder / ARRAYS).exists() else b""
        if digest(content) != card.checksum:
            raise InputError(f"{ARRAYS} in {folder} does not match model.json; copy it again")
        arrays = safetensors.numpy.load(content)

        def load_part(index: int, prefix: str, kind: Any) -> Any:
            fields = dataclasses.fields(kind)
            return kind(*(arrays[f"{index}.{prefix}.{field.name}"] for field in fields))

        classifier_kind = Forest if card.recipe.classifier == "forest" else Linear
        scorers = [
            Scorer(
                card.layout.model_copy(update={"sites": scorer_card.sites}),
                scorer_card,
                load_part(index, "decider", classifier_kind),
                load_part(index, "evidence", LinearScore),
                load_part(index, "marker", LinearScore) if scorer_card.marker else None,
                load_part(index, "profile", Profile) if f"{index}.profile.mean" in arrays else None,
            )
            for index, scorer_card in enumerate(card.scorers)
        ]
        return cls(card, scorers)

    def _serialise_arrays(self) -> bytes:
        arrays: dict[str, Array] = {
            f"{index}.{prefix}.{key}": np.ascontiguousarray(array)
            for index, scorer in enumerate(self.scorers)
            for prefix, field in FIELD_BY_PREFIX.items()
            if (part := getattr(scorer, field))
            for key, array in vars(part).items()
        }
        return safetensors.numpy.save(arrays)
