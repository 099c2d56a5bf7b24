"""One run at a time in an `out=` folder. A run that was killed leaves it free."""

import contextlib
import itertools
import threading
import time
import uuid
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from mucosa.libs.errors import InputError
from mucosa.libs.files import Location, write_whole

# An object store has no locks, so its holder keeps writing to a file.
BEAT_S, SILENT_BEATS = 2, 5


@contextlib.contextmanager
def only_writer(folder: Location) -> Iterator[None]:
    file = folder / ".work" / "lock"
    taken = InputError(f"another run is writing to {folder}; wait, or choose another out=")
    if not isinstance(file, Path):
        if set(str(folder)) & set("*?["):
            raise InputError("a URL for out= may not hold *, ? or [, which would match others")
        with _lease(file, taken):
            yield
        return
    file.parent.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(file).acquire(blocking=False)
    except Timeout:
        raise taken from None
    with lock:
        yield


@contextlib.contextmanager
def _lease(file: Location, taken: InputError) -> Iterator[None]:
    def holder() -> str:
        with contextlib.suppress(FileNotFoundError):
            return file.read_text()
        return ""

    def keep_beating() -> None:
        for beat in itertools.count():
            if ended.wait(BEAT_S):
                return
            with contextlib.suppress(Exception):  # the storage is away, and may come back
                if holder().startswith(name):
                    write_whole(file, f"{name} {beat}")

    name, ended = uuid.uuid4().hex, threading.Event()
    if last := holder():
        for _ in range(SILENT_BEATS):
            time.sleep(BEAT_S)
            if holder() != last:
                raise taken
    write_whole(file, name)
    # Of two that came at once, the later one's name stands.
    time.sleep(BEAT_S / 2)
    if holder() != name:
        raise taken
    (heart := threading.Thread(target=keep_beating, daemon=True)).start()
    try:
        yield
    finally:
        ended.set()
        heart.join()
        if not holder().startswith(name):
            raise taken
        file.unlink()
