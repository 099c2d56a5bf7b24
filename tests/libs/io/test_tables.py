import math
import tempfile
from pathlib import Path

import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from mucosa.libs.errors import InputError
from mucosa.libs.io.tables import csv_text, read_number, read_table

texts = st.text("ab ,;\t|\"'=+-@\n\rµ0", min_size=1).map(str.strip).filter(bool)


def read_back(content):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        path.write_bytes(content)
        return list(read_table(path, "path").values())


@given(st.lists(st.fixed_dictionaries({"path": texts, "patient": texts}), min_size=1))
def test_any_text_comes_back_from_a_table_that_we_wrote(rows):
    assert read_back(csv_text(pd.DataFrame(rows)).encode()) == rows


@given(st.binary() | st.text('path,;"\n\r\0x').map(str.encode))
def test_any_bytes_are_a_table_or_are_refused_by_name(content):
    try:
        assert all(read_back(b"path\n" + content))
    except InputError as error:
        assert "table.csv" in str(error)


@given(st.floats(-1e12, 1e12), st.integers(0, 6), st.sampled_from(".,"))
def test_a_number_is_read_exactly_unless_its_comma_may_mean_thousands(value, digits, point):
    text = f"{value:.{digits}f}"
    try:
        assert math.isclose(read_number(text.replace(".", point), "it"), float(text))
    except InputError:
        assert (digits, point) == (3, ",")
