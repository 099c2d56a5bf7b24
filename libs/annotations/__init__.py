"""Reads and writes annotations as QuPath GeoJSON and ASAP XML."""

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

MAX_BYTES = 500_000_000


def read_annotations(path: Location, origin: tuple[int, int] = (0, 0)) -> list[Shape]:
    """Reads the shapes of a GeoJSON or ASAP file, in level-0 pixels.

    `origin` is the corner of the slide's scanned area, from which QuPath counts its coordinates.
    """
    if path.suffix.lower() == ".qpdata":
        raise InputError(f"{path.name} is QuPath's own data file; export its objects as GeoJSON")
    try:
        with path.open("rb") as file:
            content = _unpacked(file, path.name).read(MAX_BYTES + 1)
    except FileNotFoundError as error:
        raise InputError(f"{path} does not exist") from error
    except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile) as error:
        raise InputError(f"{path.name} is damaged or truncated ({error}); copy it again") from error
    except RuntimeError as error:  # zipfile raises it for a password or an unknown compression
        raise InputError(f"{path.name} cannot be unpacked ({error}); unpack it first") from error
    if len(content) > MAX_BYTES:
        raise InputError(f"{path.name} holds over {MAX_BYTES // 10**6} MB of annotations")
    text = decode_text(content).strip()
    try:
        return parse_asap(text) if text.startswith("<") else parse_geojson(text, origin)
    except ValueError as error:
        raise InputError(f"{path.name} is not valid QuPath GeoJSON or ASAP XML: {error}") from error


def _unpacked(file: IO[bytes], name: str) -> IO[bytes] | io.BufferedIOBase:
    """Returns a stream of the uncompressed content, since QuPath can export gzip and zip files."""
    if not name.lower().endswith(".zip"):
        return gzip.GzipFile(fileobj=file) if name.lower().endswith(".gz") else file
    archive = zipfile.ZipFile(file)
    # Hidden files are skipped, since macOS adds one for each file in an archive.
    members = [
        member
        for member in archive.infolist()
        if not member.is_dir() and not PurePosixPath(member.filename).name.startswith(".")
    ]
    if len(members) != 1:
        raise InputError(f"{name} holds {len(members)} files; give each slide a file of its own")
    return archive.open(members[0])
