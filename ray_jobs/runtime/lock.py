"""One run at a time in an `out=` folder. A run that was killed leaves it free."""

import contextlib
import itertools
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path

from filelock import FileLock, Timeout
from upath import UPath

from mucosa.libs.errors import InputError
from mucosa.libs.io.files import Location, write_atomic

LOCK = ".work/lock"
# An object store has no locks, so its holder keeps writing to a file.
BEAT_S, SILENT_BEATS = 2, 5


class BusyError(InputError):
    def __str__(self) -> str:
        return f"another run is writing to {self.args[0]}; wait, or choose another out="


@contextlib.contextmanager
def only_writer(folder: Location) -> Iterator[Callable[[], None]]:
    """Yields a check, which raises if the folder has been lost to another run meanwhile."""
    if not isinstance(folder, Path):
        if set(str(folder)) & set("*?["):
            raise InputError("a URL for out= may not hold *, ? or [, which would match others")
        with _lease(folder) as check:
            yield check
        return
    (folder / LOCK).parent.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / LOCK).acquire(blocking=False)
    except Timeout:
        raise BusyError(folder) from None
    with lock:
        yield lambda: None


@contextlib.contextmanager
def _lease(folder: UPath) -> Iterator[Callable[[], None]]:
    def holder() -> str:
        # `read_text` fails if a beat falls between its opening the file and reading it.
        with contextlib.suppress(FileNotFoundError):
            return bytes(file.fs.cat_file(file.path)).decode()
        return ""

    def check() -> None:
        if not holder().startswith(name):
            raise BusyError(folder)

    def keep_beating() -> None:
        for beat in itertools.count():
            if ended.wait(BEAT_S):
                return
            with contextlib.suppress(Exception):  # the storage is away, and may come back
                check()
                write_atomic(file, f"{name} {beat}")

    file, name, ended = folder / LOCK, uuid.uuid4().hex, threading.Event()
    if last := holder():
        for _ in range(SILENT_BEATS):
            time.sleep(BEAT_S)
            if holder() != last:
                raise BusyError(folder)
    write_atomic(file, name)
    # Of two that came at once, the later one's name stands.
    time.sleep(BEAT_S / 2)
    check()
    (heart := threading.Thread(target=keep_beating, daemon=True)).start()
    try:
        yield check
    finally:
        ended.set()
        heart.join()
        check()
        file.unlink()
