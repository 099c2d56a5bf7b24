"""Tables as people save them, and CSV that is safe to open in a spreadsheet."""

import csv
import functools
import io
import itertools
import math
import re
from collections.abc import Sequence

import pandas as pd

from mucosa.libs.errors import InputError
from mucosa.libs.files import Location

SUFFIXES = {".csv", ".tsv", ".txt", ".xlsx", ".parquet"}
# A spreadsheet runs a cell that starts like this, unless an apostrophe comes first.
FORMULA_START = r"(?='*[=+\-@\t\r])"
MISSING = {"", "na", "n/a", "#n/a", "nan", "-"}

Row = dict[str, str]


def read_table(path: Location, key_column: str) -> dict[int, Row]:
    """Rows of text by their number in the file, with columns by `column_key` and no empty cells."""
    header, rows = read_cells(path, (key_column,))
    names = list(map(column_key, header))
    if repeated := {name for name in names if name and names.count(name) > 1}:
        raise InputError(f"{path.name} has the column '{min(repeated)}' twice")
    return {
        number: {name: text for name, text in zip(names, texts, strict=True) if text}
        for number, texts in rows.items()
    }


@functools.lru_cache
def column_key(title: str) -> str:
    """`Peak count` is peak_count, and `Patient ID` is patient."""
    key = re.sub(r"[\s_-]+", "_", title.strip().lower())
    return re.sub(r"^(patient|case|specimen)_?id$", r"\1", key)


def read_cells(path: Location, keys: Sequence[str]) -> tuple[list[str], dict[int, list[str]]]:
    """The first row with one of `keys` in any case, and the filled rows under it by number."""
    try:
        grids = _grids(path)
    except FileNotFoundError as error:
        raise InputError(f"{path} does not exist") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path.name} is not UTF-8 text; save it as CSV UTF-8") from error
    except Exception as error:  # each format's parser has its own
        raise InputError(f"{path.name} cannot be read as a table ({error})") from error
    tables = []
    for grid in grids:
        headers = (i for i, row in enumerate(grid) if not set(keys).isdisjoint(_names(row)))
        tables += [(grid, index) for index in itertools.islice(headers, 1)]
    if not tables:
        raise InputError(f"{path.name} has no column named {' or '.join(map(repr, keys[:3]))}")
    if len(tables) > 1 and path.suffix.lower() == ".xlsx":
        raise InputError(f"{path.name} has several sheets with such a table; keep one")
    grid, first = max(tables, key=lambda table: len(table[0][table[1]]))
    header, rows = _texts(grid[first]), {}
    for number, texts in enumerate(map(_texts, grid[first + 1 :]), first + 2):
        if any(texts[len(header) :]):
            raise InputError(f"{path.name}, row {number}: there are more cells than columns")
        if any(texts) and _names(texts) != _names(header):
            rows[number] = (texts + [""] * len(header))[: len(header)]
    return header, rows


def read_number(text: str, what: str) -> float:
    """With a decimal point or comma. NaN if it is empty or says that it is missing."""
    if text.lower() in MISSING:
        return math.nan
    if re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", text):
        raise InputError(f"{what} is '{text}', whose comma may mark decimals or thousands")
    if not re.fullmatch(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d\d?)?", text):
        raise InputError(f"{what} is '{text}'; write a plain number")
    return float(text.replace(",", "."))


def _texts(cells: list[str]) -> list[str]:
    texts = map(str.strip, cells)
    return [re.sub(f"^'{FORMULA_START}", "", text) if text[:1] == "'" else text for text in texts]


def _names(cells: list[str]) -> list[str]:
    return [cell.strip().lower() for cell in cells]


def _grids(path: Location) -> list[list[list[str]]]:
    """Every way to see the file as cells: each sheet, or each separator."""
    content, suffix = path.read_bytes(), path.suffix.lower()
    if suffix == ".xlsx":
        sheets = pd.read_excel(io.BytesIO(content), None, header=None, dtype=str, na_filter=False)
        return [sheet.to_numpy().tolist() for sheet in sheets.values()]
    if suffix == ".parquet":
        frame = pd.read_parquet(io.BytesIO(content)).convert_dtypes().astype("string").fillna("")
        return [[list(frame.columns), *frame.to_numpy().tolist()]]
    text = content.decode("utf-8-sig")
    return [
        list(csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True))
        for separator in ("\t" if suffix == ".tsv" else "") + ",;\t|"
    ]


def csv_text(table: pd.DataFrame) -> str:
    def as_text(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and re.match(FORMULA_START, cell) else cell

    safe = table.rename(columns=as_text)
    for column in safe.select_dtypes(exclude="number"):
        safe[column] = safe[column].astype(object).map(as_text)
    text = safe.to_csv(index=False, lineterminator="\n")
    if "\r" in text:  # by itself, the writer leaves that unquoted, where it would start a row
        return safe.to_csv(index=False, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    return text
