"""Tables with a row per probe and a column per lane: plain ones, and RCC Collector's exports."""

import itertools
import logging
import re
from collections import Counter
from collections.abc import Sequence

from mucosa.libs.errors import InputError
from mucosa.libs.io.columns import column_key
from mucosa.libs.io.files import Location
from mucosa.libs.io.tables import MISSING, read_cells
from mucosa.libs.mrna.formats.lane import (
    ENDOGENOUS,
    NEGATIVE,
    POSITIVE,
    Lane,
    read_counts,
    read_probes,
)
from mucosa.libs.mrna.formats.rcc import with_attributes

# Titles are spelt as by `column_key`.
NAME_COLUMNS = ("name", "probe_name", "probe", "gene", "gene_name", "symbol", "gene_symbol")
CLASS_COLUMNS = ("codeclass", "code_class", "class_name", "class")
COLLECTOR = "file_name"
# The last is for R's matrix, whose names have no title.
HEADINGS = (COLLECTOR, *NAME_COLUMNS, "")
# What nSolver, and people, put beside the lanes.
ABOUT_PROBES = re.compile(
    r"accession|annotations?|analyte_type|species(_name)?|notes?|comments?|description|.*_flag"
    r"|(ns_)?probe_id|(entrez|gene)(_?id)?|target_sequence|%_?samples.*|%?_?cv(_of_counts)?"
    r"|(avg|average|mean|median|min|max|sum|total|sd|stdev|std_?dev)(_of)?(_counts?)?"
)

logger = logging.getLogger(__name__)


def read_count_table(path: Location) -> list[Lane]:
    header, numbered = read_cells(path, HEADINGS)
    rows, titles = list(numbered.values()), list(map(column_key, header))
    if not titles[0] and not set(NAME_COLUMNS) & set(titles):
        titles[0] = NAME_COLUMNS[0]
    about: list[list[str]] = []
    if titles[0] == COLLECTOR:
        # Rows about the lanes come first. They leave the probes' columns empty.
        about = list(itertools.takewhile(lambda row: not any(row[1:3]), rows))
        rows = [row for row in rows[len(about) :] if column_key(row[0]) not in CLASS_COLUMNS]
        titles[:3] = CLASS_COLUMNS[0], NAME_COLUMNS[0], "accession"
    if not rows or not set(NAME_COLUMNS) & set(titles):
        raise InputError(f"{path.name} has no probes under a 'Name' column")
    columns = list(zip(*rows, strict=True))
    names = next(columns[titles.index(each)] for each in NAME_COLUMNS if each in titles)
    classes = next(
        (columns[titles.index(each)] for each in CLASS_COLUMNS if each in titles),
        [{"POS_": POSITIVE, "NEG_": NEGATIVE}.get(name[:4].upper(), ENDOGENOUS) for name in names],
    )
    probes = read_probes(classes, names, path.name)
    others = [
        i for i, title in enumerate(titles) if title not in ("", *NAME_COLUMNS, *CLASS_COLUMNS)
    ]
    wanted = [i for i in others if _is_lane(titles[i], columns[i])]
    if ignored := [header[i] for i in others if i not in wanted and titles[i] != "accession"]:
        logger.warning("These columns of %s are no lanes: %s", path.name, ", ".join(ignored))
    if unnamed := [i for i, title in enumerate(titles) if i and not title and any(columns[i])]:
        raise InputError(f"{path.name} has no lane's name over column {unnamed[0] + 1}")
    if not wanted:
        raise InputError(f"{path.name} has neither a column of counts nor one named 'path'")
    if repeated := [name for name, n in Counter(header[i] for i in wanted).items() if n > 1]:
        raise InputError(f"{path.name} has the lane '{repeated[0]}' twice")
    return [
        with_attributes(
            Lane(
                header[i],
                probes,
                read_counts(columns[i], probes, f"{path.name}, lane {header[i]},"),
            ),
            {row[0]: row[i] for row in about},
        )
        for i in wanted
    ]


def _is_lane(title: str, cells: Sequence[str]) -> bool:
    """A column of words, or of the rows' numbers, is no sample. An empty one may be."""
    filled = [each for each in cells if each.lower() not in MISSING]
    is_words = bool(filled) and not any(re.fullmatch(r"[-+\d.,' ]+", each) for each in filled)
    numbering = (list(map(str, range(first, first + len(cells)))) for first in (0, 1))
    is_numbering = len(cells) > 3 and list(cells) in numbering
    return not (ABOUT_PROBES.fullmatch(title) or is_words or is_numbering)
