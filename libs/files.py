"""Where files are, whether they changed, and writing them whole or not at all."""

import hashlib
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from upath import UPath

from mucosa.libs.errors import InputError

Location = Path | UPath


def locate(where: str | os.PathLike[str] | Location) -> Location:
    """A URL as it is, or a local path made absolute, since workers start in another folder."""
    text = str(where)
    if "://" in text:
        # It would be repeated in every report, message and saved config.
        if (url := urlsplit(text)).password or url.query:
            raise InputError(
                f"a URL on {url.hostname} holds a password or a query; give a plain one"
            )
        return UPath(text)
    return Path(os.path.abspath(Path(text).expanduser()))  # noqa: PTH100 (resolve() renames links)


def beside(folder: Location, text: str) -> Location:
    """A path as a manifest in `folder` gives it."""
    return locate(text if "://" in text else folder / text.replace("\\", "/"))


def digest(*parts: object) -> str:
    """A short key for bytes, or for values whose repr is stable."""
    hashed = hashlib.sha256()
    for part in parts:
        hashed.update(
            hashlib.sha256(part if isinstance(part, bytes) else repr(part).encode()).digest()
        )
    return hashed.hexdigest()[:20]


def fingerprint(path: Location) -> str:
    """Changes when the file does, without reading it: from its place, size and time of change."""
    if isinstance(path, Path):
        status = path.stat()
        return digest(str(path), status.st_size, status.st_mtime_ns)
    return digest(str(path), sorted(path.fs.info(path.path).items()))


def file_name_for(text: str, *identity: object) -> str:
    """A name safe on any disk. The suffix keeps apart texts that would read the same."""
    readable = re.sub(r"[^\w-]+", "_", text).strip("_-")[:48]
    return f"{readable}-{digest(text, *identity)[:8]}"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a scratch path that becomes `path` only if the block completes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_whole(path: Path, content: str | bytes) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)
