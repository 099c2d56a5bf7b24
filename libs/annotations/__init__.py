"""QuPath GeoJSON and ASAP XML, read and written."""

import gzip
import io
import zipfile
import zlib
from pathlib import PurePosixPath
from typing import IO

from mucosa.libs.annotations.asap import asap_text, parse_asap
from mucosa.libs.annotations.geojson import geojson_text, parse_geojson
from mucosa.libs.annotations.shape import Shape
from mucosa.libs.errors import InputError
from mucosa.libs.io.files import Location, decode_text

__all__ = ["Shape", "asap_text", "geojson_text", "read_annotations"]

LARGEST_BYTES = 500_000_000


def read_annotations(path: Location, origin: tuple[int, int] = (0, 0)) -> list[Shape]:
    """Returns shapes in level-0 pixels. `origin` is the slide's, which QuPath counts from."""
    if path.suffix.lower() == ".qpdata":
        raise InputError(f"{path.name} is QuPath's own data file; export its objects as GeoJSON")
    try:
        with path.open("rb") as file:
            content = _unpacked(file, path.name).read(LARGEST_BYTES + 1)
    except FileNotFoundError as error:
        raise InputError(f"{path} does not exist") from error
    except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile) as error:
        raise InputError(f"{path.name} is damaged or truncated ({error}); copy it again") from error
    if len(content) > LARGEST_BYTES:
        raise InputError(f"{path.name} holds over {LARGEST_BYTES // 10**6} MB of annotations")
    text = decode_text(content).strip()
    try:
        return parse_asap(text) if text.startswith("<") else parse_geojson(text, origin)
    except ValueError as error:
        raise InputError(f"{path.name} is not valid QuPath GeoJSON or ASAP XML: {error}") from error


def _unpacked(file: IO[bytes], name: str) -> IO[bytes] | io.BufferedIOBase:
    """QuPath can export both a gzip file and a zip."""
    if not name.lower().endswith(".zip"):
        return gzip.GzipFile(fileobj=file) if name.lower().endswith(".gz") else file
    archive = zipfile.ZipFile(file)
    # macOS adds a hidden twin of each file.
    members = [
        each
        for each in archive.infolist()
        if not each.is_dir() and not PurePosixPath(each.filename).name.startswith(".")
    ]
    if len(members) != 1:
        raise InputError(f"{name} holds {len(members)} files; give each slide a file of its own")
    return archive.open(members[0])
