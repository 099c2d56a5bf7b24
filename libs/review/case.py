"""Defines the stored form of a case: what a command writes to `dossier.json` for its review.

The same text goes into the append-only `cases` table and is validated on every read, so every
release must be able to read it. This schema therefore refers to no model class of the search or
the count. A field that is added here needs a default; any other change needs a new
`format_version`, beside which the earlier ones stay readable.
"""

from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import BaseModel

from mucosa.libs.bundle import Bundle
from mucosa.libs.errors import InputError
from mucosa.libs.io.files import Location, to_path, write_atomic
from mucosa.libs.manifest import ManifestEntry
from mucosa.libs.slides import SlideFile
from mucosa.libs.status import Status

CASES_FOLDER = "review"
CASE_FILE = "dossier.json"


class SlideRef(BaseModel, frozen=True):
    """Identifies one slide of a case, as it was when the command read it."""

    name: str
    path: str
    fingerprint: str = ""
    mpp: float = 1.0
    # The size is None if the slide could not be opened.
    size: tuple[int, int] | None = None
    origin: tuple[int, int] = (0, 0)
    scanner: str = ""

    @classmethod
    def of(cls, entry: ManifestEntry, fingerprint: str, **geometry: object) -> Self:
        """Returns the reference to a manifest's slide, given its `mpp`, `size` and `origin`."""
        names = {"name": entry.name, "path": str(entry.path), "scanner": entry.scanner}
        return cls.model_validate({**names, "fingerprint": fingerprint, **geometry})

    def file(self) -> SlideFile:
        """Returns the slide's file, or raises `InputError` if it has moved or changed.

        The case's coordinates would mean nothing on another scan of the same name.
        """
        file = SlideFile(to_path(self.path), override_mpp=self.mpp, fingerprint=self.fingerprint)
        if file.has_changed():
            raise InputError(f"{self.name} has moved or changed since its run; run it again")
        return file


class Candidate(BaseModel, frozen=True):
    """Holds one cell that the model found, in level-0 pixels."""

    slide: int  # an index into the case's slides
    x: float
    y: float
    score: float
    # A ganglion candidate's picture is numbered from 1 across the sets; 0 means it is not shown.
    image: int = 0
    # This is true for an eosinophil that is part of the model's count.
    counted: bool = False


class Snapshot(BaseModel, frozen=True, extra="allow"):
    """Holds a copy of a result or a model card, as the release that wrote the case had it.

    A subclass declares only the fields that the review reads. All others are kept unvalidated.
    """


class StoredResult(Snapshot, frozen=True):
    """Holds the stored copy of a search's `SpecimenResult`."""

    status: Status
    top3_score: float | None
    best_score: float | None
    searched_mm2: float
    submucosa_mm2: float
    # These are None in the cases of a release that did not count sections.
    sections: int | None = None
    adequate_sections: int | None = None
    sets: int


class StoredThresholds(Snapshot, frozen=True):
    """Holds the stored copy of a ganglion model's thresholds."""

    likely: float


class StoredTrainedOn(Snapshot, frozen=True):
    """Holds the stored copy of what a ganglion model was trained on."""

    infants: int


class StoredCard(Snapshot, frozen=True):
    """Holds the stored copy of a ganglion model's `HcaCard`."""

    trained_on: StoredTrainedOn
    thresholds: StoredThresholds


class StoredCount(Snapshot, frozen=True):
    """Holds the stored copy of a slide's `Count`, which the page of the peak field also reads."""

    peak_count: int | None
    field_mm2: float
    # The centre of the peak field is in level-0 pixels.
    x: float | None
    y: float | None
    call: str | None
    peak_count_with_doubtful: int | None


class ReviewCase(BaseModel, frozen=True):
    """Holds what the review of any specimen needs, whichever model read it."""

    format_version: Literal[1] = 1
    patient: str
    case: str
    specimen: str
    age: str
    # The record is the manifest's label.
    record: str
    status: Status
    reasons: list[str]
    # Each slide of the specimen or site that is of another stain has a note here.
    left_out: list[str] = []
    # This is the model's identity at the time of the run. It is never computed again.
    model: str
    notice: str
    slides: list[SlideRef]
    spots: list[Candidate]
    # This maps the name that a page asks for to a file in the run's folder.
    pictures: dict[str, str]

    @classmethod
    def of(cls, entry: ManifestEntry, model: Bundle[Any, Any], **fields: object) -> Self:
        """Returns a case of this patient and model. `fields` give the rest, and take precedence."""
        patient = {"patient": entry.patient, "case": entry.specimen.case, "age": entry.age}
        return cls.model_validate(
            {**patient, "model": model.identity, "notice": model.notice, **fields}
        )

    def save(self, run: Location, name: str, pictures: Mapping[str, bytes]) -> None:
        """Writes the case to `review/<name>/` in the run's folder.

        `pictures` are those that the run has not written already. Empty ones are left out.
        """
        paths = {
            key: f"{CASES_FOLDER}/{name}/{key}" for key, content in pictures.items() if content
        }
        for key, path in paths.items():
            write_atomic(run / path, pictures[key])
        with_pictures = self.model_copy(update={"pictures": self.pictures | paths})
        write_atomic(run / CASES_FOLDER / name / CASE_FILE, with_pictures.model_dump_json())


class SearchCase(ReviewCase, frozen=True):
    """Holds one specimen of a ganglion search. Its `spots` are the candidates."""

    kind: Literal["hca"] = "hca"
    result: StoredResult
    card: StoredCard


class CountCase(ReviewCase, frozen=True):
    """Holds one slide of an eosinophil count. Its `spots` are the cells of the peak field."""

    kind: Literal["eos"] = "eos"
    count: StoredCount
    threshold: int
