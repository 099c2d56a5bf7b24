"""All that a review needs to know about one specimen, as a command leaves it in `review/`."""

from collections.abc import Mapping
from typing import Any, Literal, Self

import pandas as pd
from pydantic import BaseModel

from mucosa.libs.bundle import Bundle
from mucosa.libs.eos.counting import Count, cells_in_field
from mucosa.libs.eos.detection import Detections
from mucosa.libs.eos.model import EosModel
from mucosa.libs.errors import InputError
from mucosa.libs.hca.card import HcaCard
from mucosa.libs.hca.findings import SearchCoverage
from mucosa.libs.hca.model import HcaModel
from mucosa.libs.hca.settings import SearchSettings
from mucosa.libs.hca.specimen import SpecimenResult
from mucosa.libs.io.files import Location, to_path, write_atomic
from mucosa.libs.manifest import ManifestRow
from mucosa.libs.slides import SlideFile
from mucosa.libs.status import Status

FOLDER, FILE = "review", "dossier.json"


class SlideRef(BaseModel, frozen=True):
    """One slide. Without a size, it could not be opened."""

    name: str
    path: str
    fingerprint: str = ""
    mpp: float = 1.0
    size: tuple[int, int] | None = None
    origin: tuple[int, int] = (0, 0)
    scanner: str = ""

    @classmethod
    def of(cls, entry: ManifestRow, fingerprint: str, **facts: object) -> Self:
        names = {"name": entry.name, "path": str(entry.path), "scanner": entry.scanner}
        return cls.model_validate({**names, "fingerprint": fingerprint, **facts})

    def file(self) -> SlideFile:
        """Coordinates mean nothing on another scan of the same name."""
        file = SlideFile(to_path(self.path), override_mpp=self.mpp, fingerprint=self.fingerprint)
        if file.has_changed():
            raise InputError(f"{self.name} has moved or changed since its run; run it again")
        return file


class Candidate(BaseModel, frozen=True):
    slide: int  # an index into the sheets
    x: float
    y: float
    score: float
    # A ganglion candidate's place in the sets, or 0.
    image: int = 0
    # Whether an eosinophil is part of the model's count.
    counted: bool = False


class ReviewCase(BaseModel, frozen=True):
    format_version: Literal[1] = 1
    patient: str
    case: str
    specimen: str
    age: str
    # The manifest's label.
    record: str
    status: Status
    reasons: list[str]
    # A note on each slide of the specimen or site that is of another stain.
    left_out: list[str] = []
    model: str
    notice: str
    slides: list[SlideRef]
    spots: list[Candidate]
    # Files of the run's folder, by the name that a page asks for.
    pictures: dict[str, str]

    @classmethod
    def of(cls, entry: ManifestRow, model: Bundle[Any, Any], **findings: object) -> Self:
        patient = {"patient": entry.patient, "case": entry.specimen.case, "age": entry.age}
        return cls.model_validate(
            {**patient, "model": model.identity, "notice": model.notice, **findings}
        )

    def save(self, run: Location, name: str, pictures: Mapping[str, bytes]) -> None:
        """`pictures` are those that the run does not have already."""
        paths = {key: f"{FOLDER}/{name}/{key}" for key, content in pictures.items() if content}
        for key, path in paths.items():
            write_atomic(run / path, pictures[key])
        whole = self.model_copy(update={"pictures": self.pictures | paths})
        write_atomic(run / FOLDER / name / FILE, whole.model_dump_json())


class SearchCase(ReviewCase, frozen=True):
    kind: Literal["hca"] = "hca"
    result: SpecimenResult
    card: HcaCard


def search_case(
    first: ManifestRow,
    surveys: Mapping[ManifestRow, SearchCoverage],
    candidates: pd.DataFrame,
    result: SpecimenResult,
    model: HcaModel,
    settings: SearchSettings,
    pictures: dict[str, str],
) -> SearchCase:
    numbers = {entry.name: number for number, entry in enumerate(surveys)}
    spots = candidates[["x", "y", "score", "image"]].assign(slide=candidates["slide"].map(numbers))
    return SearchCase.of(
        first,
        model,
        specimen=result.specimen,
        record=" / ".join(sorted({entry.label for entry in surveys} - {""})),
        status=result.status,
        reasons=result.reasons,
        left_out=result.left_out,
        slides=[
            SlideRef.of(entry, each.fingerprint, mpp=each.mpp, size=each.size, origin=each.origin)
            for entry, each in surveys.items()
        ],
        notice=" ".join([model.notice, *settings.cautions]),
        spots=spots.to_dict("records"),
        pictures=pictures,
        result=result,
        card=model.card,
    )


class CountCase(ReviewCase, frozen=True):
    """Its spots are the cells of the peak field."""

    kind: Literal["eos"] = "eos"
    count: Count
    threshold: int


def count_case(
    entry: ManifestRow,
    found: Detections,
    count: Count,
    threshold: int,
    model: EosModel,
    left_out: list[str],
) -> CountCase:
    coverage, cells = found.coverage, cells_in_field(found, count)
    size = coverage.size if coverage.read else None
    return CountCase.of(
        entry,
        model,
        specimen=" · ".join(filter(None, (entry.visit, entry.site, entry.path.name))),
        record=entry.label,
        status=count.status,
        reasons=count.reasons,
        left_out=left_out,
        slides=[
            SlideRef.of(
                entry, coverage.fingerprint, mpp=coverage.mpp, size=size, origin=coverage.origin
            )
        ],
        spots=cells.assign(slide=0).to_dict("records"),
        pictures={},
        count=count,
        threshold=threshold,
    )
