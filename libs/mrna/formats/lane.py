"""Represents a lane, and parses the probes and counts that every file format has."""

import functools
import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mucosa.libs.arrays import Array
from mucosa.libs.errors import InputError
from mucosa.libs.io.files import digest

ENDOGENOUS = "endogenous"
HOUSEKEEPING = "housekeeping"
POSITIVE = "positive"
NEGATIVE = "negative"
MONTH = r"(jan|feb|m[aä]r|mrz|apr|ma[iy]|jun|jul|aug|sep|o[ck]t|nov|de[cz])[a-z]*\.?"
DATE = re.compile(
    rf"\d\d?[-./ ]+{MONTH}([-./ ]\d+)?|{MONTH}[-./ ]\d+|\d+[-./]\d+[-./]\d+( [\d:]+)?|[34]\d{{4}}",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Probes:
    """Holds the name, the class and the row number of each RNA probe in a file."""

    names: tuple[str, ...]
    kinds: tuple[str, ...]
    rows: tuple[int, ...]

    def of_kind(self, *kinds: str) -> tuple[str, ...]:
        """Returns the names of the probes that have any of these classes."""
        pairs = zip(self.names, self.kinds, strict=True)
        return tuple(name for name, kind in pairs if kind in kinds)


@dataclass(frozen=True)
class Lane:
    """Holds one lane's raw counts, and what the instrument recorded about it."""

    name: str
    probes: Probes
    counts: Array
    # A count table has none of these.
    code_set: str = ""
    fields: float = math.nan
    fields_counted: float = math.nan
    binding_density: float = math.nan
    scanner: str = ""

    @property
    def fingerprint(self) -> str:
        """Returns a digest of the counts, the probes and the attributes that QC uses."""
        metrics = self.fields, self.fields_counted, self.binding_density, self.is_sprint
        return digest(
            self.counts.tobytes(),
            "\n".join(self.probes.names + self.probes.kinds).encode(),
            self.code_set,
            metrics,
        )

    @property
    def is_sprint(self) -> bool:
        """Returns whether the scanner's ID is that of an nCounter SPRINT."""
        return self.scanner[4:5] == "P"


def read_probes(classes: Sequence[str], names: Sequence[str], file: str) -> Probes:
    """Returns the RNA probes among a file's rows, and refuses other assays and bad names."""
    try:
        return _parse_probes(tuple(classes), tuple(names))
    except ValueError as error:
        raise InputError(f"{file} {error}") from error


@functools.lru_cache(maxsize=16)
def _parse_probes(classes: tuple[str, ...], names: tuple[str, ...]) -> Probes:
    kinds = [code_class.strip().lower() for code_class in classes]
    if any(re.fullmatch(r"endogenous\ds", kind) for kind in kinds):
        raise ValueError("is a PlexSet file, with eight samples in a lane; export a count table")
    if ENDOGENOUS not in kinds:
        assays = {
            "snv": "an SNV",
            "protein": "a protein",
            "ligation": "a miRNA",
            "endogenous1": "a miRNA",
            "invariant": "a CNV",
        }
        assay = next((assays[key] for key in assays if any(key in kind for kind in kinds)), None)
        raise ValueError(f"is {assay} assay, with no mRNA" if assay else "has no Endogenous probe")
    kept = {}
    for row, (kind, name) in enumerate(zip(kinds, names, strict=True)):
        if kind in (POSITIVE, NEGATIVE):
            kept[row] = name.partition("(")[0].strip().upper()
        elif kind in (ENDOGENOUS, HOUSEKEEPING):
            kept[row] = name.strip()
        elif not re.match(r"snv|protein|binding|purification|spikein", kind):
            raise ValueError(f"gives {name} the class '{classes[row]}', which is not known")
    for name, count in Counter(name.casefold() for name in kept.values()).items():
        if DATE.fullmatch(name):
            raise ValueError(f"has a probe '{name}': a gene that a spreadsheet turned into a date")
        if count > 1 or not name:
            raise ValueError(f"lists {name.upper()} twice" if name else "has a probe with no name")
    return Probes(tuple(kept.values()), tuple(kinds[row] for row in kept), tuple(kept))


# At most two zeros may follow the separator, since 1.000 could mean a thousand.
WHOLE_NUMBER = re.compile(r"(\d{1,12})(?:[.,]0{1,2})?")
# R and NumPy write exact counts like 1e+05. Excel's 1.52E+03 may have lost digits, and is refused.
EXPONENTIAL = re.compile(r"\d(\.\d+)?e\+0\d")


def read_counts(cells: Sequence[str], probes: Probes, lane: str) -> Array:
    """Returns the probes' counts from a column of cells, which must be whole numbers."""
    texts = [cells[row].strip() for row in probes.rows]
    if not (all(texts) and "".join(texts).isdecimal()):
        for index, text in enumerate(texts):
            if EXPONENTIAL.fullmatch(text) and float(text).is_integer():
                continue
            found = WHOLE_NUMBER.fullmatch(text)
            if not found:
                raise InputError(
                    f"{lane} has '{text}' for {probes.names[index]}; raw counts are whole numbers, "
                    "without separators of thousands"
                )
            texts[index] = found[1]
    return np.array(texts, float)
