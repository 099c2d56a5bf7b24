"""Reads an Excel workbook's cells as its sheets show them."""

import datetime
import io
import re
import warnings

import openpyxl

# A whole number with leading zeros, and perhaps text before or after it, such as "P-"000.
PADDED = re.compile(r'(?P<before>(?:"[^"]*"|\\.)*)(?P<digits>0+)(?P<after>(?:"[^"]*"|\\.)*)')


def read_sheets(content: bytes) -> list[list[list[str]]]:
    """Returns the rows of each sheet. Every cell of a merged range holds the range's text."""
    # It warns of each style and extension that it does not know.
    with warnings.catch_warnings(action="ignore"):
        workbook = openpyxl.load_workbook(io.BytesIO(content), data_only=True)
    grids = []
    for sheet in workbook.worksheets:
        grid = [[_shown(cell.value, cell.number_format) for cell in row] for row in sheet.rows]
        for merged in sheet.merged_cells.ranges:
            for row, column in merged.cells:
                grid[row - 1][column - 1] = grid[merged.min_row - 1][merged.min_col - 1]
        grids.append(grid)
    return grids


def _shown(value: object, number_format: str) -> str:
    """A format may add to a number, as a name needs. It never rounds away a measure's digits."""
    match value:
        case None:
            return ""
        case bool():
            return str(value)
        case datetime.datetime():
            return str(value).removesuffix(" 00:00:00")
        case int() | float() if value == int(value):
            if not (padded := PADDED.fullmatch(number_format)):
                return str(int(value))
            before, after = (re.sub(r'["\\]', "", padded[part]) for part in ("before", "after"))
            return f"{before}{int(value):0{len(padded['digits'])}}{after}"
        case float() if re.fullmatch(r"0\.0+", number_format):
            fixed = f"{value:.{len(number_format) - 2}f}"
            return fixed if float(fixed) == value else str(value)
    return str(value)
