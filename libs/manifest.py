"""Turns `data=` (a file, a folder or a manifest) into slides that know their specimen."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from mucosa.libs.errors import InputError
from mucosa.libs.io import stains, tables
from mucosa.libs.io.files import Location, resolve_relative, to_path
from mucosa.libs.io.labels import TRAIN, first_spellings, require_one_spelling, splits_by_patient
from mucosa.libs.slides.discovery import slides_in
from mucosa.libs.slides.formats import SUFFIXES, slide_fingerprint
from mucosa.libs.slides.slide import SlideFile

GROUP_COLUMNS = ("patient", "case", "specimen")
# Slides that differ in one of these are never of one specimen.
SAMPLING_COLUMNS = ("visit", "site")
COLUMNS = (
    *("path", *GROUP_COLUMNS, *SAMPLING_COLUMNS, "mpp", "stain", "annotations", "complete"),
    *("split", "scanner", "age", "label", "fold", "peak_count"),
)
UNITS_PER_YEAR = {"d": 365.25, "w": 52.18, "m": 12, "y": 1}
YES = {"yes", "y", "true", "1", "x"}
NO = {"no", "n", "false", "0", ""}

logger = logging.getLogger(__name__)


class Specimen(NamedTuple):
    """Identifies a specimen by its case and its own name."""

    case: str
    name: str


@dataclass(frozen=True)
class ManifestEntry:
    """Describes one slide. `name` is what the manifest calls it, and is unique."""

    name: str
    path: Location
    patient: str
    specimen: Specimen
    mpp: float | None = None
    annotations: Location | None = None
    complete: bool = False
    stain: str = "H&E"
    split: str = ""
    scanner: str = ""
    age: str = ""
    site: str = ""
    visit: str = ""
    label: str = ""
    fold: str = ""
    peak_count: int | None = None

    @classmethod
    def alone(cls, name: str, path: Location) -> "ManifestEntry":
        """Returns the entry of a slide without a manifest: its own patient, case and specimen."""
        return cls(name, path, name, Specimen(name, name))

    @property
    def is_h_and_e(self) -> bool:
        """Returns whether the stain is known to be H&E."""
        return stains.is_h_and_e(self.stain)

    @property
    def is_other_stain(self) -> bool:
        """Returns whether the stain is known not to be H&E."""
        return stains.is_other_stain(self.stain)

    @property
    def age_years(self) -> float | None:
        """Returns the age in years, or None if it is absent or not understood.

        It may be typed as a number of years, or with a unit, such as `3 weeks`.
        """
        found = re.fullmatch(r"(\d+(?:[.,]\d+)?) *(?:([dwmy])[a-z]*)?", self.age.lower())
        if not found:
            return None
        number, unit = found.groups()
        return float(number.replace(",", ".")) / UNITS_PER_YEAR[unit or "y"]

    def file(self, fallback_mpp: float | None, fingerprint: str = "") -> SlideFile:
        """Returns what it takes to open the slide, and refuses a stain that may not be H&E.

        `fingerprint`, if given, is that of an earlier read, which the file must still match.
        """
        if not self.is_h_and_e:
            raise InputError(
                f"{self.name} was not read, since its stain, '{self.stain}', may or may not be "
                "H&E; write H&E, or add 'IHC' or 'special stain' to another stain's name"
            )
        try:
            fingerprint = fingerprint or slide_fingerprint(self.path)
            return SlideFile(self.path, fallback_mpp, self.mpp, fingerprint)
        except FileNotFoundError as error:
            raise InputError(f"{self.path} does not exist") from error


def read_manifest(data: str) -> list[ManifestEntry]:
    """Returns an entry for each slide of a manifest, of a folder, or for a single slide."""
    path = to_path(data)
    if isinstance(path, Path) and not path.exists():
        raise InputError(f"{path} does not exist")
    if path.suffix.lower() in tables.SUFFIXES:
        entries = _read_manifest(path)
    elif (isinstance(path, Path) or path.suffix.lower() not in SUFFIXES) and path.is_dir():
        entries = [
            ManifestEntry.alone("/".join(slide.parts[len(path.parts) :]), slide)
            for slide in slides_in(path)
        ]
    else:
        entries = [ManifestEntry.alone(path.name, path)]
    if not entries:
        raise InputError(f"there are no slides in {path}")
    return entries


def by_specimen(entries: Iterable[ManifestEntry]) -> dict[Specimen, list[ManifestEntry]]:
    """Groups the entries by specimen, in their order."""
    groups = defaultdict(list)
    for entry in entries:
        groups[entry.specimen].append(entry)
    return dict(groups)


def other_stain_notes(entries: Iterable[ManifestEntry]) -> list[str]:
    """Returns a note on each slide that is known to be of another stain than H&E."""
    others = (entry for entry in entries if entry.is_other_stain)
    return [f"{entry.name} is left out: its stain is {entry.stain}" for entry in others]


def held_out_patients(entries: list[ManifestEntry], named: list[str]) -> set[str]:
    """Returns the patients `named`, and those whose `split` is anything but train."""
    if unknown := set(named) - {entry.patient for entry in entries}:
        raise InputError(f"hold_out names {min(unknown)}, who is not in the manifest")
    splits = splits_by_patient((entry.patient, entry.split) for entry in entries)
    return {patient for patient, name in splits.items() if name != TRAIN} | set(named)


def evaluation_entries(entries: list[ManifestEntry]) -> list[ManifestEntry]:
    """Returns the entries of the held-out patients, or all of them if none is held out."""
    held_out = held_out_patients(entries, [])
    return [entry for entry in entries if entry.patient in held_out or not held_out]


def _read_manifest(path: Location) -> list[ManifestEntry]:
    rows = tables.read_table(path, "path", COLUMNS)
    named = {column for row in rows.values() for column in row}
    if ignored := sorted(named - set(COLUMNS)):
        logger.warning("These columns of %s are ignored: %s", path.name, ", ".join(ignored))
    for column in named.intersection(SAMPLING_COLUMNS):
        filled = [row for row in rows.values() if column in row]
        spelling = first_spellings(row[column] for row in filled)
        for row in filled:
            row[column] = spelling[row[column]]
    # A blank among names would part a slide from its specimen, which then looks fully searched.
    groupings = [column for column in GROUP_COLUMNS if column in named]
    required = ["path", *groupings]
    entries = []
    for number, row in rows.items():
        try:
            if empty := [column for column in required if column not in row]:
                raise ValueError(f"the {empty[0]} is empty or NA; fill it in on every row")
            entries.append(_parse_row(row, path.parent))
        except ValueError as error:
            raise InputError(f"{path.name}, row {number}: {error}") from error
    for slide, count in Counter(entry.path for entry in entries).items():
        if count > 1:
            raise InputError(f"{path.name} lists {slide.name} {count} times")
    for column in groupings:
        require_one_spelling({row[column] for row in rows.values()}, path.name)
    _require_one_patient_per_case(entries, path.name)
    for column in SAMPLING_COLUMNS:
        entries = _split_specimens(entries, column, path.name)
    return entries


def _split_specimens(
    entries: list[ManifestEntry], column: str, manifest: str
) -> list[ManifestEntry]:
    """Splits each specimen whose slides differ in the column, and names its parts by the values."""
    renamed = {}
    for specimen, slides in by_specimen(entries).items():
        values = {getattr(entry, column): entry for entry in slides}
        if len(values) == 1:
            continue
        if "" in values:
            raise InputError(
                f"{manifest} gives {values[''].name} no {column}, unlike other slides of "
                f"{specimen.name}; fill it in"
            )
        for entry in slides:
            name = f"{specimen.name}, {column} {getattr(entry, column)}"
            renamed[entry] = replace(entry, specimen=Specimen(specimen.case, name))
    return [renamed.get(entry, entry) for entry in entries]


def _require_one_patient_per_case(entries: list[ManifestEntry], manifest: str) -> None:
    owners: dict[str, str] = {}
    for entry in entries:
        owner = owners.setdefault(entry.specimen.case, entry.patient)
        if owner != entry.patient:
            raise InputError(
                f"{manifest} gives case {entry.specimen.case} to patients {owner} and "
                f"{entry.patient}; name each case once"
            )


def _parse_row(row: tables.Row, folder: Location) -> ManifestEntry:
    patient = row.get("patient") or row.get("case") or row.get("specimen") or row["path"]
    case = row.get("case", patient)
    complete = row.get("complete", "").lower()
    if complete not in YES | NO:
        raise ValueError(f"complete is '{complete}'; write yes or no")
    return ManifestEntry(
        name=row["path"],
        path=resolve_relative(folder, row["path"]),
        patient=patient,
        specimen=Specimen(case, row.get("specimen", case)),
        mpp=_parse_mpp(row.get("mpp", "")),
        annotations=resolve_relative(folder, row["annotations"]) if "annotations" in row else None,
        complete=complete in YES,
        stain=row.get("stain", "H&E"),
        split=row.get("split", "").lower(),
        scanner=row.get("scanner", ""),
        age=row.get("age", ""),
        site=row.get("site", ""),
        visit=row.get("visit", ""),
        label=row.get("label", ""),
        fold=row.get("fold", ""),
        peak_count=_parse_peak_count(row.get("peak_count", "")),
    )


def _parse_mpp(text: str) -> float | None:
    if text.lower() in tables.MISSING:
        return None
    try:
        # No pixel is a thousand microns wide, so a comma can only be a decimal one.
        return float(text.replace(",", "."))
    except ValueError:
        raise ValueError(f"mpp is '{text}'; write a plain number of µm per pixel") from None


def _parse_peak_count(text: str) -> int | None:
    """Parses a count. A lower bound, such as a report's ">100", is read as that number."""
    if found := re.fullmatch(r"[>≥=]* *(\d+)(?:[.,]0{1,2})?\+?", text):
        return int(found[1])
    if text.lower() not in tables.MISSING:
        raise ValueError(f"peak_count is '{text}'; write a whole number")
    return None
