"""Clears an `out=` folder for a new run, and loses nothing that a person put or changed there."""

import time
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel
from upath import UPath

from mucosa.libs.errors import InputError
from mucosa.libs.io.files import Location, move, remove, write_atomic
from mucosa.ray_jobs.runtime.console import log_lines

RECORD_FILE = ".work/run.json"


class RunRecord(BaseModel, frozen=True):
    """Records what the last run in a folder wrote."""

    # The key changes whenever the results could.
    key: str
    # These are the top-level files and folders.
    names: list[str] = []
    # This has the size and time of each file under `names`. It is None until the run completes.
    files: dict[str, str] | None = None


@dataclass(frozen=True)
class RunOutputs:
    """Holds the top-level names that the current run writes in its folder."""

    folder: Location
    key: str
    names: list[str]
    # These files under `names` were added by people, and are never recorded as the run's own.
    foreign: Collection[str]

    def record(self, *, complete: bool) -> None:
        """Writes the run's record, which lists its files once the run is `complete`."""
        files = None
        if complete:
            found = _list_files(self.folder, self.names)
            files = {name: state for name, state in found.items() if name not in self.foreign}
        record = RunRecord(key=self.key, names=self.names, files=files)
        write_atomic(self.folder / RECORD_FILE, record.model_dump_json())


def clear_folder(
    folder: Location, names: list[str], key: str, inputs: Collection[Location]
) -> RunOutputs:
    """Frees `names` in the folder for a run with this key, and never moves one of `inputs`.

    It deletes only what the same run would write again, and moves the rest to `earlier/`.
    """
    path = folder / RECORD_FILE
    last = RunRecord.model_validate_json(path.read_bytes()) if path.exists() else RunRecord(key=key)
    input_names = {name for name in (*names, *last.names) if _holds_any(folder / name, inputs)}
    for name in names:
        if name in input_names:
            raise InputError(f"{folder / name} is an input of this run; choose another out=")
        if name not in last.names and (folder / name).exists():
            raise InputError(f"{folder / name} is not from an earlier run; choose another out=")

    found = _list_files(folder, set(last.names) - input_names)
    written = last.files or {}
    intact = {name for name, state in found.items() if written.get(name) == state}
    in_the_way = {name for name in found if name.partition("/")[0] in names}
    if set(found) <= {"config.yaml"} and (last.files is None or intact == set(found)):
        # The last run left no results.
        deleted = set(found)
        moved = set[str]()
    elif last.key == key and last.files is not None:
        # This run repeats a completed one, so only files that were edited since are worth keeping.
        deleted = intact
        moved = (in_the_way & set(written)) - intact
    else:
        # Edited files that are not in the way stay. So the corrected annotations of a search
        # remain where a training's manifest expects them.
        deleted = set()
        moved = intact | in_the_way

    archive = folder / "earlier" / f"{time.strftime('%Y%m%d-%H%M%S')}-{last.key[:8]}"
    while archive.exists():
        archive = archive.with_name(f"{archive.name}+")
    for name in _collapse_folders(deleted, found, last.names):
        remove(folder / name)
    for name in _collapse_folders(moved, found, last.names):
        move(folder / name, archive / name)
    if moved:
        what = "changed files" if last.key == key and last.files else "earlier results"
        log_lines(f"The {what} in {folder} were moved to {archive}")
    return RunOutputs(folder, key, names, set(found) - deleted - moved)


def _holds_any(place: Location, paths: Iterable[Location]) -> bool:
    def real(path: Location) -> str:
        return f"{path.resolve() if isinstance(path, Path) else path}/"

    return any(real(path).startswith(real(place)) for path in paths)


def _list_files(folder: Location, names: Iterable[str]) -> dict[str, str]:
    """Returns the size and time of each file under these names, by its path within the folder."""
    root = UPath(folder)
    return {
        path.removeprefix(root.path.rstrip("/") + "/"): (
            f"{about['size']} {about.get('ETag') or about.get('mtime')}"
        )
        for name in names
        for path, about in root.fs.find((root / name).path, detail=True).items()
    }


def _collapse_folders(chosen: set[str], found: Collection[str], names: list[str]) -> list[str]:
    """Lists the chosen files, with a top-level name in place of its files if all are chosen."""
    paths = []
    for name in names:
        inside = {path for path in found if path.partition("/")[0] == name}
        paths += [name] if inside and inside <= chosen else sorted(inside & chosen)
    return paths
