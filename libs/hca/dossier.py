"""A searched specimen, as the review room gets it."""

from collections.abc import Mapping
from typing import Literal

import pandas as pd

from mucosa.libs.hca.card import Card
from mucosa.libs.hca.findings import Survey
from mucosa.libs.hca.model import Model
from mucosa.libs.hca.settings import SearchSettings
from mucosa.libs.hca.specimen import SpecimenResult
from mucosa.libs.manifest import Entry
from mucosa.libs.review.dossier import Dossier, Sheet


class SearchDossier(Dossier, frozen=True):
    kind: Literal["hca"] = "hca"
    result: SpecimenResult
    card: Card


def search_dossier(
    first: Entry,
    surveys: Mapping[Entry, Survey],
    candidates: pd.DataFrame,
    result: SpecimenResult,
    model: Model,
    settings: SearchSettings,
    pictures: dict[str, str],
) -> SearchDossier:
    numbers = {entry.name: number for number, entry in enumerate(surveys)}
    spots = candidates[["x", "y", "score", "image"]].assign(slide=candidates["slide"].map(numbers))
    return SearchDossier.of(
        first,
        model,
        specimen=result.specimen,
        record=" / ".join(sorted({entry.label for entry in surveys} - {""})),
        status=result.status,
        reasons=result.reasons,
        left_out=result.left_out,
        slides=[
            Sheet.of(entry, each.fingerprint, mpp=each.mpp, size=each.size, origin=each.origin)
            for entry, each in surveys.items()
        ],
        notice=" ".join([model.notice, *settings.cautions]),
        spots=spots.to_dict("records"),
        pictures=pictures,
        result=result,
        card=model.card,
    )
