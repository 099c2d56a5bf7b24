"""Reads `data=` into lanes, and groups them into samples."""

import functools
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from mucosa.libs.errors import InputError
from mucosa.libs.io import tables
from mucosa.libs.io.columns import column_key
from mucosa.libs.io.files import Location, digest, resolve_relative, to_path
from mucosa.libs.io.labels import require_one_spelling
from mucosa.libs.mrna.formats.archives import is_archive, lanes_in_archive
from mucosa.libs.mrna.formats.count_table import HEADINGS, read_count_table
from mucosa.libs.mrna.formats.lane import Lane
from mucosa.libs.mrna.formats.rcc import looks_like_rcc, read_lane_or_error

COLUMNS = ("path", "lane", "patient", "visit", "site", "label", "split")
# This maps a lane's name to the lane, or to the reason why it could not be read.
Lanes = dict[str, Lane | str]


@dataclass(frozen=True)
class Sample:
    """Holds the lanes and manifest rows of one patient at one visit."""

    patient: str
    visit: str = ""
    lanes: dict[str, str] = field(default_factory=dict)  # by site
    rows: list[tables.Row] = field(default_factory=list)

    def __str__(self) -> str:
        return f"{self.patient} at visit {self.visit}" if self.visit else self.patient

    def text(self, column: str) -> str:
        """Returns the sample's value in a column of the manifest, or an empty string.

        The value may stand on any or all of the sample's rows, but they must agree.
        """
        key = column_key(column)
        values = {row[key] for row in self.rows if key in row}
        if len(values) > 1:
            raise InputError(f"{self} has the {column} '{min(values)}' and also '{max(values)}'")
        return values.pop() if values else ""

    def number(self, column: str) -> float:
        """Returns the sample's value in a numeric column, or NaN if it has none."""
        text = self.text(column)
        return tables.read_number(text, f"{column} of {self}") if text else math.nan

    @property
    def label(self) -> str:
        """Returns the sample's class, or an empty string if it has none."""
        return self.text("label")


@dataclass(frozen=True)
class Source:
    """Holds the lanes that `data=` names, and the manifest's row for each."""

    lanes: Lanes
    # These are the manifest's rows by the name of their lane. Without a manifest each row is empty,
    # and the lane's name stands for the patient.
    rows: dict[str, tables.Row]

    @property
    def fingerprint(self) -> str:
        """Returns a digest that changes when any count or row does."""
        lanes = (
            lane if isinstance(lane, str) else lane.fingerprint for lane in self.lanes.values()
        )
        return digest(self.rows, *lanes)

    def require_column(self, column: str) -> None:
        """Raises `InputError` unless some row has a value in this column."""
        if not any(column_key(column) in row for row in self.rows.values()):
            raise InputError(f"data= must be a manifest with values in a '{column}' column")

    def samples(self) -> list[Sample]:
        """Groups the lanes by patient and visit, and refuses rows that are ambiguous."""
        for column in ("patient", "visit", "site", "label"):
            require_one_spelling(
                {row.get(column, "") for row in self.rows.values()}, "the manifest"
            )
        for column in ("patient", "site"):
            blank = [lane for lane, row in self.rows.items() if column not in row]
            if 0 < len(blank) < len(self.rows):
                raise InputError(f"{blank[0]} has no {column}; fill it in on every row")
        samples: dict[tuple[str, str], Sample] = {}
        for lane, row in self.rows.items():
            key = (row.get("patient", lane), row.get("visit", ""))
            site = row.get("site", "")
            sample = samples.setdefault(key, Sample(*key))
            if sample.lanes.setdefault(site, lane) != lane:
                raise InputError(
                    f"{sample} has both {sample.lanes[site]} and {lane}; tell them apart in a "
                    "site or visit column"
                )
            sample.rows.append(row)
        return list(samples.values())


def read_source(data: str) -> Source:
    """Reads the lanes of an RCC file, an archive, a count table, a folder or a manifest."""
    path = to_path(data)
    if not path.exists():
        raise InputError(f"{path} does not exist")
    if path.suffix.lower() in tables.SUFFIXES and not path.is_dir() and not _is_rcc_file(path):
        header, _ = tables.read_cells(path, ("path", *HEADINGS))
        if "path" in map(column_key, header):
            return _read_manifest(path)
    found = list(_lanes_in_folder(path) if path.is_dir() else _lanes_in_file(path, path.name))
    if not found:
        raise InputError(f"there are no RCC files in {path}; a count table must be named itself")
    require_unique([name for name, _ in found], path.name)
    return Source(dict(found), {name: {} for name, _ in found})


def _read_manifest(path: Location) -> Source:
    @functools.cache
    def lanes_of(file: Location, name: str) -> Lanes | str:
        try:
            return dict(_lanes_in_file(file, name))
        except InputError as error:
            return str(error)

    lanes: Lanes = {}
    rows = {}
    locations = []
    for number, row in tables.read_table(path, "path", COLUMNS).items():
        if "path" not in row:
            raise InputError(f"{path.name}, row {number}: the path is empty")
        file = resolve_relative(path.parent, row["path"])
        wanted = row.get("lane", "")
        if wanted and _is_rcc_file(file):
            # Labs note the cartridge's lane here too, which picks nothing in an RCC file.
            wanted = ""
        name = f"{row['path']}:{wanted}" if wanted else row["path"]
        lane = _pick_lane(lanes_of(file, row["path"]), row["path"], wanted)
        lanes[name] = lane if isinstance(lane, str) else replace(lane, name=name)
        rows[name] = row
        locations.append(f"{file}:{wanted}".removesuffix(":"))
    if not rows:
        raise InputError(f"{path.name} has no rows")
    require_unique(locations, path.name)
    return Source(lanes, rows)


def _pick_lane(lanes: Lanes | str, file: str, wanted: str) -> Lane | str:
    """Returns the wanted lane of a file, or its only lane, or the reason why there is none."""
    if isinstance(lanes, str):
        return lanes
    named = (
        [lanes[wanted]]
        if wanted in lanes
        else [lane for key, lane in lanes.items() if wanted in ("", PurePosixPath(key).name)]
    )
    if len(named) != 1:
        called = f" called '{wanted}'" if wanted else ""
        return f"{file} has {len(named)} lanes{called}; name one in a lane column"
    return named[0]


def require_unique(names: list[str], source: str) -> None:
    """Raises `InputError` if any name occurs more than once."""
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{source} has {repeated[0]} more than once")


def _lanes_in_folder(folder: Location) -> Iterator[tuple[str, Lane | str]]:
    for path in map(to_path, sorted(map(str, folder.rglob("*")))):
        name = Path(str(path)).relative_to(str(folder)).as_posix()
        if not path.is_dir() and (is_archive(name) or _is_rcc_file(path)):
            try:
                yield from _lanes_in_file(path, name)
            except InputError as error:
                yield name, str(error)


def _is_rcc_file(path: Location) -> bool:
    return looks_like_rcc(path.name, lambda: path.open("rb"))


def _lanes_in_file(path: Location, name: str) -> Iterator[tuple[str, Lane | str]]:
    if _is_rcc_file(path):
        yield name, read_lane_or_error(name, lambda: path.open("rb"))
    elif not path.exists():
        raise InputError(f"{name} does not exist")
    elif is_archive(path.name):
        yield from lanes_in_archive(name, lambda: path.open("rb"))
    elif path.suffix.lower() in tables.SUFFIXES:
        yield from ((lane.name, lane) for lane in read_count_table(path))
    else:
        raise InputError(f"{name} is no RCC file, zip, tar file, or table (CSV, TSV or xlsx)")
