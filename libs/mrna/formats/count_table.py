"""Reads tables with a row per probe and a column per lane, RCC Collector's exports among them."""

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
# The empty heading is for a matrix from R, whose column of names has no title.
HEADINGS = (COLLECTOR, *NAME_COLUMNS, "")
# This matches the titles of the columns that nSolver, and people, put beside the lanes.
ABOUT_PROBES = re.compile(
    r"accession|annotations?|analyte_type|species(_name)?|notes?|comments?|description|.*_flag"
    r"|(ns_)?probe_id|(entrez|gene)(_?id)?|target_sequence|%_?samples.*|%?_?cv(_of_counts)?"
    r"|(avg|average|mean|median|min|max|sum|total|sd|stdev|std_?dev)(_of)?(_counts?)?"
)
NUMBER_LIKE = re.compile(r"[-+\d.,'\s]+([eE][-+]?\d+)?")

logger = logging.getLogger(__name__)


def read_count_table(path: Location) -> list[Lane]:
    """Returns a lane for each column of counts, and logs the columns that it ignores."""
    header, numbered = read_cells(path, HEADINGS)
    rows = list(numbered.values())
    titles = list(map(column_key, header))
    if not titles[0] and not set(NAME_COLUMNS) & set(titles):
        titles[0] = NAME_COLUMNS[0]
    attribute_rows: list[list[str]] = []
    if titles[0] == COLLECTOR:
        # Rows about the lanes come first. They leave the probes' columns empty.
        attribute_rows = list(itertools.takewhile(lambda row: not any(row[1:3]), rows))
        rows = [
            row for row in rows[len(attribute_rows) :] if column_key(row[0]) not in CLASS_COLUMNS
        ]
        titles[:3] = CLASS_COLUMNS[0], NAME_COLUMNS[0], "accession"
    if not rows or not set(NAME_COLUMNS) & set(titles):
        raise InputError(f"{path.name} has no probes under a 'Name' column")
    columns = list(zip(*rows, strict=True))
    names = next(columns[titles.index(title)] for title in NAME_COLUMNS if title in titles)
    classes = next(
        (columns[titles.index(title)] for title in CLASS_COLUMNS if title in titles),
        [{"POS_": POSITIVE, "NEG_": NEGATIVE}.get(name[:4].upper(), ENDOGENOUS) for name in names],
    )
    probes = read_probes(classes, names, path.name)
    others = [
        i for i, title in enumerate(titles) if title not in ("", *NAME_COLUMNS, *CLASS_COLUMNS)
    ]
    lane_columns = [i for i in others if _is_lane_column(titles[i], columns[i])]
    if ignored := [header[i] for i in others if i not in lane_columns and titles[i] != "accession"]:
        logger.warning("These columns of %s are no lanes: %s", path.name, ", ".join(ignored))
    if unnamed := [i for i, title in enumerate(titles) if i and not title and any(columns[i])]:
        raise InputError(f"{path.name} has no lane's name over column {unnamed[0] + 1}")
    if not lane_columns:
        raise InputError(f"{path.name} has neither a column of counts nor one named 'path'")
    if repeated := [name for name, n in Counter(header[i] for i in lane_columns).items() if n > 1]:
        raise InputError(f"{path.name} has the lane '{repeated[0]}' twice")
    return [
        with_attributes(
            Lane(
                header[i],
                probes,
                read_counts(columns[i], probes, f"{path.name}, lane {header[i]},"),
            ),
            {row[0]: row[i] for row in attribute_rows},
        )
        for i in lane_columns
    ]


def _is_lane_column(title: str, cells: Sequence[str]) -> bool:
    """Returns whether a column may hold a lane's counts.

    A column of words or of row numbers does not. An empty one may.
    """
    filled = [cell for cell in cells if cell.lower() not in MISSING]
    is_words = bool(filled) and not any(map(NUMBER_LIKE.fullmatch, filled))
    numbering = (list(map(str, range(first, first + len(cells)))) for first in (0, 1))
    is_numbering = len(cells) > 3 and list(cells) in numbering
    return not (ABOUT_PROBES.fullmatch(title) or is_words or is_numbering)
