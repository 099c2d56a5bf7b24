"""Reads tables as people save them, and writes CSV that is safe to open in a spreadsheet."""

import csv
import io
import itertools
import math
import re
from collections.abc import Collection, Sequence

import pandas as pd

from mucosa.libs.errors import InputError, is_storage_failure
from mucosa.libs.io.columns import column_key, name_columns
from mucosa.libs.io.files import Location, decode_text

WORKBOOKS = {".xlsx", ".xlsm"}
UNSUPPORTED_WORKBOOKS = {".xls", ".xlsb", ".ods", ".numbers"}
SUFFIXES = {".csv", ".tsv", ".txt", ".parquet", *WORKBOOKS, *UNSUPPORTED_WORKBOOKS}
# A spreadsheet runs a cell that starts like this, unless an apostrophe comes first.
FORMULA_START = r"(?='*[=+\-@\t\r])"
# R, pandas and people write one of EMPTY in place of any value, and of MISSING for a number.
EMPTY = {"", "NA", "N/A", "n/a", "<NA>", "NaN", "nan", "NULL"}
MISSING = {"na", "#n/a", "-", *map(str.lower, EMPTY)}
FORMULA_ERROR = re.compile(r"#(N/A|NV|[A-Z/0]+[!?])")

Row = dict[str, str]


def read_table(path: Location, key_column: str, wanted: Collection[str] = ()) -> dict[int, Row]:
    """Returns the rows by their number in the file, without their empty cells.

    Columns are named as by `name_columns`. The `wanted` ones must be free of failed formulas.
    """
    header, rows = read_cells(path, (key_column,))
    names = name_columns(header, wanted, path.name)
    table: dict[int, Row] = {}
    for number, texts in rows.items():
        table[number] = row = Row()
        for name, text in zip(names, texts, strict=True):
            if name in wanted and FORMULA_ERROR.fullmatch(text):
                raise InputError(f"{path.name}, row {number}: the {name} is the error {text}")
            if name and text not in EMPTY and row.setdefault(name, text) != text:
                raise InputError(f"{path.name} has the column '{name}' twice")
    return table


def read_cells(path: Location, keys: Sequence[str]) -> tuple[list[str], dict[int, list[str]]]:
    """Returns the first row with a title among `keys`, and the filled rows under it by number.

    An empty key stands for a first row whose first title is empty, as R writes a matrix.
    """
    grids = _grids(path)
    named = set(keys) - {""}
    tables = []
    for grid in grids:
        headers = (i for i, row in enumerate(grid) if _has_title(row, named))
        tables += [(grid, index) for index in itertools.islice(headers, 1)]
    if not tables and "" in keys:
        tables = [(grid, 0) for grid in grids if grid and _has_row_names(grid)]
    if not tables:
        titles = " or ".join(repr(key.replace("_", " ")) for key in keys[:3])
        raise InputError(f"{path.name} has no column named {titles}")
    if len(tables) > 1 and path.suffix.lower() in WORKBOOKS:
        raise InputError(f"{path.name} has several sheets with such a table; keep one")
    # The right separator is the one that gives the most columns.
    widths = [len(grid[index]) for grid, index in tables]
    grid, header_index = tables[widths.index(max(widths))]
    header = _texts(grid[header_index])
    rows = {}
    for number, texts in enumerate(map(_texts, grid[header_index + 1 :]), header_index + 2):
        if any(texts[len(header) :]):
            raise InputError(f"{path.name}, row {number}: there are more cells than columns")
        if any(texts) and list(map(str.lower, texts)) != list(map(str.lower, header)):
            rows[number] = (texts + [""] * len(header))[: len(header)]
    return header, rows


def read_number(text: str, what: str) -> float:
    """Parses a number with a decimal point or comma. Returns NaN for an empty or missing one.

    `what` names the value in an error message.
    """
    if text.lower() in MISSING:
        return math.nan
    if re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", text):
        raise InputError(f"{what} is '{text}', whose comma may mark decimals or thousands")
    if not re.fullmatch(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d\d?)?", text):
        raise InputError(f"{what} is '{text}'; write a plain number")
    return float(text.replace(",", "."))


def _texts(cells: list[str]) -> list[str]:
    """Returns the cells stripped, and without the apostrophe that guards against a formula."""
    texts = map(str.strip, cells)
    return [re.sub(f"^'{FORMULA_START}", "", text) if text[:1] == "'" else text for text in texts]


def _has_title(cells: list[str], keys: set[str]) -> bool:
    return any(column_key(cell) in keys for cell in cells if not cell.isdigit())


def _has_row_names(grid: list[list[str]]) -> bool:
    return len(grid[0]) > 1 and not grid[0][0].strip() and all(grid[0][1:])


def _grids(path: Location) -> list[list[list[str]]]:
    """Returns every way to see the file as cells: one for each sheet, or for each separator."""
    suffix = path.suffix.lower()
    if suffix in UNSUPPORTED_WORKBOOKS:
        raise InputError(f"{path.name} is a kind of workbook that cannot be read; save it as xlsx")
    try:
        content = path.read_bytes()
        if suffix in WORKBOOKS:
            from mucosa.libs.io.workbook import read_sheets  # openpyxl is slow to import.

            return read_sheets(content)
        if suffix == ".parquet":
            frame = pd.read_parquet(io.BytesIO(content)).convert_dtypes().astype("string")
            return [[list(frame.columns), *frame.fillna("").to_numpy().tolist()]]
        lines = list(io.StringIO(decode_text(content), newline=""))
        return [
            list(csv.reader(lines, delimiter=separator, skipinitialspace=True))
            for separator in ("\t" if suffix == ".tsv" else "") + ",;\t|"
        ]
    except FileNotFoundError as error:
        raise InputError(f"{path} does not exist") from error
    except Exception as error:  # Each format's parser has its own errors.
        cause = "cannot be read" if is_storage_failure(error) else f"is damaged or no {suffix} file"
        raise InputError(f"{path.name} {cause} ({error})") from error


def csv_text(table: pd.DataFrame) -> str:
    """Returns a table as CSV, with an apostrophe before text that a spreadsheet would run."""

    def as_text(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and re.match(FORMULA_START, cell) else cell

    safe = table.rename(columns=as_text)
    for column in safe.select_dtypes(exclude="number"):
        safe[column] = safe[column].astype(object).map(as_text)
    text = safe.to_csv(index=False, lineterminator="\n")
    # By default, the writer leaves a carriage return unquoted, where it would start a row.
    if "\r" in text:
        return safe.to_csv(index=False, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    return text
