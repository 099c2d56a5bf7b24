"""Reads the instrument's RCC files, whether plain, gzipped or saved again by a spreadsheet."""

import contextlib
import csv
import gzip
import re
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import replace
from lzma import LZMAError
from pathlib import PurePosixPath
from typing import IO

from mucosa.libs.errors import InputError
from mucosa.libs.io.files import decode_text
from mucosa.libs.io.tables import UNSUPPORTED_WORKBOOKS, WORKBOOKS, read_number
from mucosa.libs.mrna.formats.lane import Lane, read_counts, read_probes

# A real RCC file has some 30 kB.
MAX_RCC_BYTES = 2 << 20
COLUMNS = ["CodeClass", "Name", "Accession", "Count"]
# Unpacking and parsing raise these errors on a damaged file.
READ_ERRORS = (
    OSError,
    EOFError,
    ValueError,
    RuntimeError,
    csv.Error,
    LZMAError,
    zlib.error,
    zipfile.BadZipFile,
)
UNSUPPORTED_ARCHIVES = ".7z", ".rar"
ARCHIVES = ".zip", ".tar", ".tar.gz", ".tgz", *UNSUPPORTED_ARCHIVES
Opener = Callable[[], IO[bytes]]


def is_rcc(name: str) -> bool:
    """Returns whether a file's name is that of an RCC file."""
    # macOS leaves a hidden twin of each file in zips and on shared disks.
    named = re.fullmatch(r"[^.].*\.rcc(\.\w+)*", PurePosixPath(name).name.lower())
    return bool(named) and not name.lower().endswith(ARCHIVES)


def looks_like_rcc(name: str, opener: Opener) -> bool:
    """Returns whether a file is an RCC file, by its first line or its name.

    A file that was saved again as text may have lost its suffix, but not its first line.
    """
    path = PurePosixPath(name)
    if not path.name.startswith(".") and path.suffix.lower() in {"", ".csv", ".tsv", ".txt"}:
        with contextlib.suppress(*READ_ERRORS), opener() as file:
            if "<Header>" in decode_text(file.read(32)):
                return True
    return is_rcc(name)


def read_lane_or_error(name: str, opener: Opener) -> Lane | str:
    """Returns the lane of an RCC file, or the reason why it could not be read."""
    try:
        return read_rcc(name, opener)
    except InputError as error:
        return str(error)


def read_rcc(name: str, opener: Opener) -> Lane:
    """Reads a plain or gzipped RCC file, and refuses one that is too large or damaged."""
    if PurePosixPath(name).suffix.lower() in WORKBOOKS | UNSUPPORTED_WORKBOOKS:
        raise InputError(f"{name} is an RCC file saved as a workbook; give the original")
    try:
        with opener() as file:
            stream = gzip.GzipFile(fileobj=file) if name.lower().endswith(".gz") else file
            content = stream.read(MAX_RCC_BYTES + 1)
        if len(content) > MAX_RCC_BYTES:
            raise InputError(f"{name} is over {MAX_RCC_BYTES >> 20} MB, which no RCC file is")
        return parse_rcc(name, decode_text(content))
    except FileNotFoundError as error:
        raise InputError(f"{name} does not exist") from error
    except READ_ERRORS as error:
        raise InputError(f"{name} is damaged or truncated ({error}); copy it again") from error


def parse_rcc(name: str, text: str) -> Lane:
    """Returns the lane that the text of an RCC file describes."""

    def section(title: str) -> list[list[str]]:
        start = text.find(f"<{title}>")
        end = text.find(f"</{title}>", start)
        if start < 0 or end < 0:
            raise InputError(f"{name} is truncated or no RCC file: it lacks a whole {title}")
        # A spreadsheet saves the file again with its own separator.
        separator = re.search(r'FileVersion"?(.)', text)
        lines = text[start:end].removesuffix('"').splitlines()[1:]
        return [
            row
            for row in csv.reader(lines, delimiter=separator[1] if separator else ",")
            if "".join(row).strip()
        ]

    attribute_rows = section("Sample_Attributes") + section("Lane_Attributes")
    attributes = {row[0]: row[1].strip() for row in attribute_rows if row[1:]}
    rows = section("Code_Summary")
    if len(rows) < 2 or [cell.strip() for cell in rows[0][:4]] != COLUMNS:
        raise InputError(f"{name} has no counts under CodeClass, Name, Accession and Count")
    if malformed := [row for row in rows if len(row) < 4 or "".join(row[4:]).strip()]:
        raise InputError(f"{name} is damaged: the row '{','.join(malformed[0])}' has no four cells")
    classes, names, _, cells, *_ = zip(*rows[1:], strict=False)
    probes = read_probes(classes, names, name)
    return with_attributes(Lane(name, probes, read_counts(cells, probes, name)), attributes)


def with_attributes(lane: Lane, attributes: dict[str, str]) -> Lane:
    """Returns the lane with the instrument's attributes, such as its code set, filled in."""
    values = {key.replace(" ", "").lower(): value for key, value in attributes.items()}

    def number(key: str) -> float:
        return read_number(values.get(key.lower(), ""), f"{key} of {lane.name}")

    return replace(
        lane,
        code_set=values.get("generlf", ""),
        fields=number("FovCount"),
        fields_counted=number("FovCounted"),
        binding_density=number("BindingDensity"),
        scanner=values.get("scannerid", ""),
    )
