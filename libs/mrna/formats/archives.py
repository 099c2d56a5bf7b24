"""Finds the RCC files in a zip or a tar file, and in the zips within it."""

import functools
import io
import itertools
import tarfile
import zipfile
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import IO

from mucosa.libs.errors import InputError
from mucosa.libs.mrna.formats.lane import Lane
from mucosa.libs.mrna.formats.rcc import (
    ARCHIVES,
    READ_ERRORS,
    UNSUPPORTED_ARCHIVES,
    Opener,
    is_rcc,
    looks_like_rcc,
    read_lane_or_error,
)

MAX_LANES = 20_000
# A cartridge's zip has some 100 kB.
MAX_INNER_ZIP_BYTES = 5 << 20


def is_archive(name: str) -> bool:
    """Returns whether a file has the suffix of an archive and is not hidden."""
    visible = not PurePosixPath(name).name.startswith(".")
    return visible and name.lower().endswith(ARCHIVES)


def lanes_in_archive(
    name: str, opener: Opener, most: int = MAX_LANES
) -> list[tuple[str, Lane | str]]:
    """Returns each lane by its path within the archive, or why it could not be read."""
    if name.lower().endswith(UNSUPPORTED_ARCHIVES):
        raise InputError(f"{name} is an archive that cannot be read; unpack it")
    try:
        with opener() as file:
            # The names alone refuse most archives that are too large, before any is unpacked.
            rcc_count = sum(is_rcc(member) for member, _, _ in _members(name, file))
            file.seek(0)
            found = _lanes(name, file, nested=False) if rcc_count <= most else ()
            lanes = list(itertools.islice(found, most + 1))
    except (*READ_ERRORS, tarfile.TarError) as error:
        raise InputError(f"{name} is damaged or truncated ({error}); copy it again") from error
    if not 0 < len(lanes) <= most:
        raise InputError(f"{name} must hold 1 to {most:,} RCC files")
    return lanes


def _lanes(name: str, file: IO[bytes], *, nested: bool) -> Iterator[tuple[str, Lane | str]]:
    for member, size, opener in _members(name, file):
        path = f"{name}/{member}" if nested else member
        if not is_archive(member):
            if looks_like_rcc(member, opener):
                yield path, read_lane_or_error(path, opener)
        elif nested or size > MAX_INNER_ZIP_BYTES or not member.lower().endswith(".zip"):
            yield path, f"{path} is an archive within an archive; unpack it"
        else:
            with opener() as inner:
                content = io.BytesIO(inner.read(MAX_INNER_ZIP_BYTES))
            lanes = _lanes(path, content, nested=True)
            yield next(lanes, (path, f"{path} holds no RCC file"))
            yield from lanes


def _members(name: str, file: IO[bytes]) -> Iterator[tuple[str, int, Opener]]:
    """Yields the path and size of each file, and a way to open it."""
    if name.lower().endswith(".zip"):
        with zipfile.ZipFile(file) as archive:
            for entry in archive.infolist():
                if not entry.is_dir():
                    yield entry.filename, entry.file_size, functools.partial(archive.open, entry)
        return
    with tarfile.open(fileobj=file) as tar:
        for info in tar:
            if info.isfile():
                yield info.name, info.size, functools.partial(tar.fileobject, tar, info)
