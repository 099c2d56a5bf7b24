"""The mRNA model's bundle: `model.json`, and one safetensors file of arrays."""

import dataclasses
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import safetensors.numpy
from pydantic import Field

from mucosa.libs.arrays import Array
from mucosa.libs.bundle import BaseCard, read_card, write_bundle
from mucosa.libs.errors import InputError
from mucosa.libs.io.files import Location, content_digest, digest, to_path, write_atomic
from mucosa.libs.metrics import BinaryMetrics
from mucosa.libs.mrna.classifiers import Forest, Linear
from mucosa.libs.mrna.cohort import FeatureLayout
from mucosa.libs.mrna.normalise import Reference
from mucosa.libs.mrna.profile import Profile
from mucosa.libs.mrna.scorer import LinearScore, Scorer, ScorerCard
from mucosa.libs.mrna.settings import Recipe

ARRAYS = "scorers.safetensors"


class ScoreCard(BaseCard, frozen=True):
    task: Literal["mrna"] = "mrna"
    classes: tuple[str, ...]
    positive: str
    recipe: Recipe
    layout: FeatureLayout
    # Of all the training lanes, failed ones too. New lanes are checked against it.
    reference: Reference
    # The first has every site.
    scorers: list[ScorerCard]
    held_out: dict[str, BinaryMetrics] = Field({})
    checksum: str = ""


@dataclass(frozen=True)
class ScoreModel:
    card: ScoreCard
    scorers: list[Scorer]

    @property
    def about(self) -> dict[str, str]:
        card = self.card
        arrays = digest(self._arrays())
        identity = content_digest(arrays, card.layout, card.reference, card.scorers, card.recipe.qc)
        return {"identity": identity, "notice": card.trained_on.notice(card.trained_on.notes)}

    def save(self, folder: Location) -> None:
        write_atomic(folder / ARRAYS, arrays := self._arrays())
        write_bundle(folder, self.card.model_copy(update={"checksum": digest(arrays)}), {})

    @classmethod
    def load(cls, source: str | Location) -> "ScoreModel":
        folder = to_path(source)
        card = read_card(folder, ScoreCard)
        content = (folder / ARRAYS).read_bytes() if (folder / ARRAYS).exists() else b""
        if digest(content) != card.checksum:
            raise InputError(f"{ARRAYS} in {folder} does not match model.json; copy it again")
        arrays = safetensors.numpy.load(content)

        def part(index: int, name: str, kind: Any) -> Any:
            return kind(
                *(arrays[f"{index}.{name}.{each.name}"] for each in dataclasses.fields(kind))
            )

        scorers = [
            Scorer(
                card.layout.model_copy(update={"sites": fitted.sites}),
                fitted,
                part(index, "decider", Forest if card.recipe.classifier == "forest" else Linear),
                part(index, "evidence", LinearScore),
                part(index, "marker", LinearScore) if fitted.marker else None,
                part(index, "profile", Profile) if f"{index}.profile.mean" in arrays else None,
            )
            for index, fitted in enumerate(card.scorers)
        ]
        return cls(card, scorers)

    def _arrays(self) -> bytes:
        arrays: dict[str, Array] = {
            f"{index}.{name}.{key}": np.ascontiguousarray(array)
            for index, scorer in enumerate(self.scorers)
            for name in ("decider", "evidence", "marker", "profile")
            if (part := getattr(scorer, name))
            for key, array in vars(part).items()
        }
        return safetensors.numpy.save(arrays)
