"""All that a review needs to know about one specimen, as a command leaves it in `review/`."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import BaseModel

from mucosa.libs.bundle import Bundle
from mucosa.libs.errors import InputError
from mucosa.libs.files import Location, locate, write_whole
from mucosa.libs.manifest import Entry
from mucosa.libs.slides import SlideFile
from mucosa.libs.status import Status

FOLDER, FILE = "review", "dossier.json"


class Sheet(BaseModel, frozen=True):
    """One slide. Without a size, it could not be opened."""

    name: str
    path: str
    fingerprint: str = ""
    mpp: float = 1.0
    size: tuple[int, int] | None = None
    origin: tuple[int, int] = (0, 0)
    scanner: str = ""

    @classmethod
    def of(cls, entry: Entry, fingerprint: str, **facts: object) -> Self:
        names = {"name": entry.name, "path": str(entry.path), "scanner": entry.scanner}
        return cls.model_validate({**names, "fingerprint": fingerprint, **facts})

    def file(self) -> SlideFile:
        """Coordinates mean nothing on another scan of the same name."""
        file = SlideFile(locate(self.path), override_mpp=self.mpp, fingerprint=self.fingerprint)
        if file.has_changed():
            raise InputError(f"{self.name} has moved or changed since its run; run it again")
        return file


class Spot(BaseModel, frozen=True):
    slide: int  # an index into the sheets
    x: float
    y: float
    score: float
    # A ganglion candidate's place in the sets, or 0.
    image: int = 0
    # Whether an eosinophil is part of the model's count.
    counted: bool = False


class Dossier(BaseModel, frozen=True):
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
    slides: list[Sheet]
    spots: list[Spot]
    # Files of the run's folder, by the name that a page asks for.
    pictures: dict[str, str]

    @classmethod
    def of(cls, entry: Entry, model: Bundle[Any, Any], **findings: object) -> Self:
        patient = {"patient": entry.patient, "case": entry.specimen.case, "age": entry.age}
        return cls.model_validate(
            {**patient, "model": model.identity, "notice": model.notice, **findings}
        )

    def save(self, run: Location, name: str, pictures: Mapping[str, bytes]) -> None:
        """`pictures` are those that the run does not have already."""
        paths = {key: f"{FOLDER}/{name}/{key}" for key, content in pictures.items() if content}
        for key, path in paths.items():
            write_whole(run / path, pictures[key])
        whole = self.model_copy(update={"pictures": self.pictures | paths})
        write_whole(run / FOLDER / name / FILE, whole.model_dump_json())
