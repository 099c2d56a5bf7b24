"""Reads an Excel workbook's cells as its sheets show them."""

import datetime
import io
import re
import warnings

import openpyxl
from openpyxl.cell import Cell

# This number format gives leading zeros, and perhaps text before or after, as "P-"000 does.
PADDED = re.compile(r'(?P<before>(?:"[^"]*"|\\.)*)(?P<digits>0+)(?P<after>(?:"[^"]*"|\\.)*)')
# This is spelt like Excel's own errors, so that it is refused wherever they are.
UNCALCULATED = "#UNCALCULATED!"


def read_sheets(content: bytes) -> list[list[list[str]]]:
    """Returns the rows of each sheet. Every cell of a merged range holds the range's text."""
    # openpyxl warns of each style and extension that it does not know.
    with warnings.catch_warnings(action="ignore"):
        written = workbook = openpyxl.load_workbook(io.BytesIO(content))
        if any(cell.data_type == "f" for sheet in written for row in sheet.rows for cell in row):
            workbook = openpyxl.load_workbook(io.BytesIO(content), data_only=True)
    grids = []
    for sheet, source in zip(workbook.worksheets, written.worksheets, strict=True):
        rows = zip(sheet.rows, source.rows, strict=True)
        grid = [list(map(_text, cells, sources)) for cells, sources in rows]
        for merged in sheet.merged_cells.ranges:
            for row, column in merged.cells:
                grid[row - 1][column - 1] = grid[merged.min_row - 1][merged.min_col - 1]
        grids.append(grid)
    return grids


def _text(cell: Cell, source: Cell) -> str:
    """Returns a cell's text. `source` is the same cell as it was written, with its formula.

    A script that writes a formula stores no result with it, which must not read as empty.
    """
    if source.data_type == "f" and cell.data_type == "n" and cell.value is None:
        return UNCALCULATED
    return _shown(cell.value, cell.number_format)


def _shown(value: object, number_format: str) -> str:
    """Returns a value as its number format shows it, but never rounded.

    A format may add zeros or text to a number, as an identifier needs.
    """
    match value:
        case None:
            return ""
        case bool():
            return str(value)
        case datetime.datetime():
            return str(value).removesuffix(" 00:00:00")
        case int() | float() if value == int(value):
            padded = PADDED.fullmatch(number_format)
            if not padded:
                return str(int(value))
            before, after = (re.sub(r'["\\]', "", padded[part]) for part in ("before", "after"))
            return f"{before}{int(value):0{len(padded['digits'])}}{after}"
        case float() if re.fullmatch(r"0\.0+", number_format):
            fixed = f"{value:.{len(number_format) - 2}f}"
            return fixed if float(fixed) == value else str(value)
    return str(value)
