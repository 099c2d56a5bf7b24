"""Tables as people save them, and CSV that is safe to open in a spreadsheet."""

import csv
import io
import re

import pandas as pd

from mucosa.libs.errors import InputError
from mucosa.libs.files import Location

SUFFIXES = {".csv", ".tsv", ".txt", ".xlsx", ".parquet"}
# A spreadsheet runs a cell that starts like this, unless an apostrophe comes first.
FORMULA_START = r"(?='*[=+\-@\t\r])"

Row = dict[str, str]


def read_table(path: Location, key_column: str) -> dict[int, Row]:
    """Rows of text by their number in the file. The header is the first row with `key_column`.

    Column names are lower case, and empty cells and rows are left out.
    """
    try:
        grids = _grids(path)
    except FileNotFoundError as error:
        raise InputError(f"{path} does not exist") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path.name} is not UTF-8 text; save it as CSV UTF-8") from error
    except Exception as error:  # each format's parser has its own
        raise InputError(f"{path.name} cannot be read as a table ({error})") from error
    tables = [
        (grid, index)
        for grid in grids
        for index in [next((i for i, row in enumerate(grid) if key_column in _names(row)), None)]
        if index is not None
    ]
    if not tables:
        raise InputError(f"{path.name} has no column named '{key_column}'")
    if len(tables) > 1 and path.suffix.lower() == ".xlsx":
        raise InputError(f"{path.name} has several sheets with a '{key_column}' column; keep one")
    grid, header = max(tables, key=lambda table: len(table[0][table[1]]))
    names = _names(grid[header])
    if repeated := {name for name in names if name and names.count(name) > 1}:
        raise InputError(f"{path.name} has the column '{min(repeated)}' twice")
    rows = {}
    for number, cells in enumerate(grid[header + 1 :], header + 2):
        texts = [re.sub(f"^'{FORMULA_START}", "", cell.strip()) for cell in cells]
        if any(texts[len(names) :]):
            raise InputError(f"{path.name}, row {number}: there are more cells than columns")
        if any(texts) and _names(cells) != names:
            rows[number] = {name: text for name, text in zip(names, texts, strict=False) if text}
    return rows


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

    return table.map(as_text).to_csv(index=False, lineterminator="\n")
