"""Stores a slide's cells in a Parquet file, with all else that is known of it as metadata."""

from typing import TypeVar

import pandas as pd
import pyarrow as pa
from pyarrow import parquet
from pydantic import BaseModel

from mucosa.libs.io.files import Location, atomic_path

About = TypeVar("About", bound=BaseModel)


def save_record(path: Location, about: BaseModel, cells: pd.DataFrame) -> None:
    """Writes the cells as a table, with `about` as JSON in the file's metadata."""
    table = pa.Table.from_pandas(cells, preserve_index=False)
    with atomic_path(path) as scratch:
        metadata = {"about": about.model_dump_json()}
        parquet.write_table(table.replace_schema_metadata(metadata), scratch)


def load_record(path: Location, kind: type[About]) -> tuple[About, pd.DataFrame]:
    """Reads what `save_record` wrote, and returns the metadata as `kind`, and the cells."""
    with parquet.ParquetFile(pa.BufferReader(path.read_bytes())) as file:
        table = file.read()
    return kind.model_validate_json(table.schema.metadata[b"about"]), table.to_pandas()
