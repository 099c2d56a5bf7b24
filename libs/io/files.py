"""Resolves paths and URLs, computes digests, decodes text, and writes, moves and removes files.

A file is written whole or not at all.
"""

import hashlib
import os
import re
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import pydantic_core
from bs4.dammit import UnicodeDammit
from upath import UPath

from mucosa.libs.errors import InputError

Location = Path | UPath
# A file of this name marks a folder of pictures that a command made, which are not slides.
PICTURES_MARKER = ".mucosa-pictures"


def to_path(where: str | os.PathLike[str] | Location) -> Location:
    """Returns a URL as it is, or a local path made absolute.

    A relative path would not do, since workers start in another folder. A URL that may hold a
    secret is refused.
    """
    text = str(where)
    if "://" in text:
        # A secret in a URL would be repeated in every report, message and saved config.
        if re.search(r"://([^/]*@|[^/]*:(?!\d+/).*@)|\?.", text):
            raise InputError("a URL holds a user, a password or a query; give a plain one")
        url = urlsplit(text)
        # Other processes write there too, so no listing may be remembered.
        options: dict[str, Any] = (
            {} if url.scheme.startswith("http") else {"use_listings_cache": False}
        )
        try:
            path: UPath = UPath(text, **options)
            path.fs  # noqa: B018 (loads the storage's package)
        except (ImportError, ValueError) as error:
            raise InputError(f"{url.scheme}:// cannot be read ({error})") from error
        return path
    return Path(os.path.abspath(Path(text).expanduser()))  # noqa: PTH100 (resolve() renames links)


def to_local_path(where: str, key: str) -> Path:
    """Returns the local path that the setting `key` gives, and refuses a URL."""
    path = to_path(where)
    if not isinstance(path, Path):
        raise InputError(f"{key}= must be on a disk, and not a URL")
    return path


def resolve_relative(folder: Location, text: str) -> Location:
    """Returns the location of a path or URL that a manifest in `folder` gives."""
    if "://" in text:
        return to_path(text)
    path = folder / text.replace("\\", "/")
    return to_path(path) if isinstance(path, Path) else path.resolve()


def digest(*parts: object) -> str:
    """Returns a short key for bytes, or for values whose repr is stable."""
    hashed = hashlib.sha256()
    for part in parts:
        hashed.update(
            hashlib.sha256(part if isinstance(part, bytes) else repr(part).encode()).digest()
        )
    return hashed.hexdigest()[:20]


def content_digest(*values: object) -> str:
    """Returns a short key for the JSON form of some values, whatever their classes are named."""
    return digest(pydantic_core.to_json(values))


def fingerprint(path: Location) -> str:
    """Returns a key that changes when the file does, from its path, size and time of change.

    The file is not read.
    """
    if isinstance(path, Path):
        status = path.stat()
        return digest(str(path), status.st_size, status.st_mtime_ns)
    return digest(str(path), sorted(path.fs.info(path.path).items()))


def file_name_for(text: str, *identity: object) -> str:
    """Returns a file name for `text` that is safe on any disk.

    It ends in a digest of `text` and `identity`, which keeps apart texts that would read the same.
    """
    readable = re.sub(r"[^\w-]+", "_", text).strip("_-")[:48]
    return f"{readable}-{digest(text, *identity)[:8]}"


@contextmanager
def atomic_path(path: Location) -> Iterator[Path]:
    """Yields a local scratch path that becomes `path` only if the block completes."""
    if not isinstance(path, Path):
        with tempfile.TemporaryDirectory(prefix="mucosa-") as folder:
            scratch = Path(folder, "part")
            yield scratch
            path.fs.makedirs(path.parent.path, exist_ok=True)
            path.fs.put_file(str(scratch), path.path)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_atomic(path: Location, content: str | bytes) -> None:
    """Writes a file whole or not at all. Text is written as UTF-8."""
    with atomic_path(path) as scratch:
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)


def link_or_copy(source: Location, target: Location) -> None:
    """Makes `target` a hard link to `source`, or a copy where links are not possible."""
    with atomic_path(target) as scratch:
        try:
            os.link(str(source), scratch)
        except OSError:  # Object stores and many shared disks have no links.
            scratch.write_bytes(source.read_bytes())


def move(source: Location, target: Location) -> None:
    """Moves a file or a folder within one storage."""
    if isinstance(source, Path):
        target.parent.mkdir(parents=True, exist_ok=True)
        source.rename(str(target))
    else:
        for file in source.fs.find(source.path):
            source.fs.cp_file(file, UPath(target).path + file.removeprefix(source.path))
        remove(source)


def remove(path: Location) -> None:
    """Deletes a file, or a folder with all that it holds."""
    target = UPath(path)
    target.fs.rm(target.path, recursive=True)


def decode_text(content: bytes) -> str:
    """Decodes UTF-8, UTF-16 with its byte order mark, or Windows-1252."""
    return UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
