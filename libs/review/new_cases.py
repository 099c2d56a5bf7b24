"""Makes a stored case from the result of a search or a count."""

from collections.abc import Mapping

import pandas as pd

from mucosa.libs.eos.counting import Count, cells_in_field
from mucosa.libs.eos.detection import Detections
from mucosa.libs.eos.model import EosModel
from mucosa.libs.hca.findings import SearchCoverage
from mucosa.libs.hca.model import HcaModel
from mucosa.libs.hca.settings import SearchSettings
from mucosa.libs.hca.specimen import SpecimenResult
from mucosa.libs.manifest import ManifestEntry
from mucosa.libs.review.case import CountCase, SearchCase, SlideRef


def search_case(
    first: ManifestEntry,
    surveys: Mapping[ManifestEntry, SearchCoverage],
    candidates: pd.DataFrame,
    result: SpecimenResult,
    model: HcaModel,
    settings: SearchSettings,
    pictures: dict[str, str],
) -> SearchCase:
    """Returns the case of a searched specimen, whose `first` manifest row names the patient."""
    slide_indices = {entry.name: index for index, entry in enumerate(surveys)}
    spots = candidates[["x", "y", "score", "image"]].assign(
        slide=candidates["slide"].map(slide_indices)
    )
    slides = [
        SlideRef.of(
            entry,
            coverage.fingerprint,
            mpp=coverage.mpp,
            size=coverage.size,
            origin=coverage.origin,
        )
        for entry, coverage in surveys.items()
    ]
    return SearchCase.of(
        first,
        model,
        specimen=result.specimen,
        record=" / ".join(sorted({entry.label for entry in surveys} - {""})),
        status=result.status,
        reasons=result.reasons,
        left_out=result.left_out,
        slides=slides,
        notice=" ".join([model.notice, *settings.cautions]),
        spots=spots.to_dict("records"),
        pictures=pictures,
        result=result.model_dump(mode="json"),
        card=model.card.model_dump(mode="json"),
    )


def count_case(
    entry: ManifestEntry,
    found: Detections,
    count: Count,
    threshold: int,
    model: EosModel,
    left_out: list[str],
) -> CountCase:
    """Returns the case of a counted slide, as yet without pictures."""
    coverage = found.coverage
    size = coverage.size if coverage.read else None
    slide = SlideRef.of(
        entry, coverage.fingerprint, mpp=coverage.mpp, size=size, origin=coverage.origin
    )
    return CountCase.of(
        entry,
        model,
        specimen=" · ".join(filter(None, (entry.visit, entry.site, entry.path.name))),
        record=entry.label,
        status=count.status,
        reasons=count.reasons,
        left_out=left_out,
        slides=[slide],
        spots=cells_in_field(found, count).assign(slide=0).to_dict("records"),
        pictures={},
        count=count.model_dump(mode="json"),
        threshold=threshold,
    )
