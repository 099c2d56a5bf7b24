"""Lets one run at a time write to an `out=` folder. A run that was killed leaves it free."""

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
# An object store has no locks, so a run writes a heartbeat to the lock file at this interval.
BEAT_S = 2
# After this many missed heartbeats, another run may take the folder.
SILENT_BEATS = 5


class BusyError(InputError):
    """Reports that another run holds the folder."""

    def __str__(self) -> str:
        return f"another run is writing to {self.args[0]}; wait, or choose another out="


@contextlib.contextmanager
def lock_folder(folder: Location) -> Iterator[Callable[[], None]]:
    """Locks the folder, and yields a check that raises if another run has taken it since."""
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
    """Holds a folder in an object store by heartbeats, and yields the check for `lock_folder`."""
    file = folder / LOCK
    run_id = uuid.uuid4().hex
    ended = threading.Event()

    def read_lock() -> str:
        # `read_text` fails if a heartbeat replaces the file between opening and reading it.
        with contextlib.suppress(FileNotFoundError):
            return bytes(file.fs.cat_file(file.path)).decode()
        return ""

    def check() -> None:
        if not read_lock().startswith(run_id):
            raise BusyError(folder)

    def send_heartbeats() -> None:
        for beat in itertools.count():
            if ended.wait(BEAT_S):
                return
            # Storage that cannot be reached now may come back.
            with contextlib.suppress(Exception):
                check()
                write_atomic(file, f"{run_id} {beat}")

    if last := read_lock():
        for _ in range(SILENT_BEATS):
            time.sleep(BEAT_S)
            if read_lock() != last:
                raise BusyError(folder)
    write_atomic(file, run_id)
    # If two runs start at once, the one that wrote its id last keeps the folder.
    time.sleep(BEAT_S / 2)
    check()
    heartbeat = threading.Thread(target=send_heartbeats, daemon=True)
    heartbeat.start()
    try:
        yield check
    finally:
        ended.set()
        heartbeat.join()
        check()
        file.unlink()
