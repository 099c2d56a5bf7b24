"""Tables with a row per probe and a column per lane: plain ones, and RCC Collector's exports."""

import itertools
from collections import Counter

from mucosa.libs.errors import InputError
from mucosa.libs.files import Location
from mucosa.libs.mrna.counts import read_counts
from mucosa.libs.mrna.lane import ENDOGENOUS, NEGATIVE, POSITIVE, Lane, read_probes
from mucosa.libs.mrna.rcc import with_attributes
from mucosa.libs.tables import read_cells

NAME_COLUMNS = ("name", "probe name", "probe", "gene", "gene name", "symbol")
CLASS_COLUMNS = ("codeclass", "code class", "code.class", "class name", "class")
ABOUT_PROBES = {*NAME_COLUMNS, *CLASS_COLUMNS, "accession", "accession #", "analyte type"}
COLLECTOR = "file name"
HEADINGS = (COLLECTOR, *NAME_COLUMNS)


def read_count_table(path: Location) -> list[Lane]:
    header, numbered = read_cells(path, HEADINGS)
    rows, titles = list(numbered.values()), [each.lower() for each in header]
    about: list[list[str]] = []
    if titles[0] == COLLECTOR:
        # Rows about the lanes come first. They leave the probes' columns empty.
        about = list(itertools.takewhile(lambda row: not any(row[1:3]), rows))
        rows = [row for row in rows[len(about) :] if row[0].lower() not in CLASS_COLUMNS]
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
    wanted = [index for index, title in enumerate(titles) if title and title not in ABOUT_PROBES]
    if unnamed := [i for i, title in enumerate(titles) if i and not title and any(columns[i])]:
        raise InputError(f"{path.name} has no lane's name over column {unnamed[0] + 1}")
    if not wanted:
        raise InputError(f"{path.name} has no column of counts")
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
