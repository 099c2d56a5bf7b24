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
    BROKEN,
    UNREAD_ARCHIVES,
    Opener,
    is_rcc,
    lane_or_cause,
    looks_like_rcc,
)

MOST_IN_AN_ARCHIVE = 20_000
# A cartridge's zip has some 100 kB.
LARGEST_INNER_ZIP_BYTES = 5 << 20


def is_archive(name: str) -> bool:
    visible = not PurePosixPath(name).name.startswith(".")
    return visible and name.lower().endswith(ARCHIVES)


def lanes_in_archive(
    name: str, opener: Opener, most: int = MOST_IN_AN_ARCHIVE
) -> list[tuple[str, Lane | str]]:
    """Returns each lane by its path within the archive, or why it could not be read."""
    if name.lower().endswith(UNREAD_ARCHIVES):
        raise InputError(f"{name} is an archive that cannot be read; unpack it")
    try:
        with opener() as file:
            # The names alone refuse most archives that are too large, before any is unpacked.
            named = sum(is_rcc(member) for member, _, _ in _members(name, file))
            file.seek(0)
            found = _lanes(name, file, nested=False) if named <= most else ()
            lanes = list(itertools.islice(found, most + 1))
    except (*BROKEN, tarfile.TarError) as error:
        raise InputError(f"{name} is damaged or truncated ({error}); copy it again") from error
    if not 0 < len(lanes) <= most:
        raise InputError(f"{name} must hold 1 to {most:,} RCC files")
    return lanes


def _lanes(name: str, file: IO[bytes], *, nested: bool) -> Iterator[tuple[str, Lane | str]]:
    for member, size, opener in _members(name, file):
        path = f"{name}/{member}" if nested else member
        if not is_archive(member):
            if looks_like_rcc(member, opener):
                yield path, lane_or_cause(path, opener)
        elif nested or size > LARGEST_INNER_ZIP_BYTES or not member.lower().endswith(".zip"):
            yield path, f"{path} is an archive within an archive; unpack it"
        else:
            with opener() as inner:
                content = io.BytesIO(inner.read(LARGEST_INNER_ZIP_BYTES))
            lanes = _lanes(path, content, nested=True)
            yield next(lanes, (path, f"{path} holds no RCC file"))
            yield from lanes


def _members(name: str, file: IO[bytes]) -> Iterator[tuple[str, int, Opener]]:
    """Yields the path and size of each file, and a way to open it."""
    if name.lower().endswith(".zip"):
        with zipfile.ZipFile(file) as archive:
            for each in (each for each in archive.infolist() if not each.is_dir()):
                yield each.filename, each.file_size, functools.partial(archive.open, each)
        return
    with tarfile.open(fileobj=file) as tar:
        for info in (each for each in tar if each.isfile()):
            yield info.name, info.size, functools.partial(tar.fileobject, tar, info)
