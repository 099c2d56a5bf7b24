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

RECORD = ".work/run.json"


class Record(BaseModel, frozen=True):
    """What the last run in a folder wrote."""

    # Changes whenever the results could.
    key: str
    # The files and folders at the top.
    names: list[str] = []
    # The size and time of each file in those, as the run left it. None while that is not known.
    files: dict[str, str] | None = None


@dataclass(frozen=True)
class Claim:
    """A run's hold on the names that it writes."""

    folder: Location
    key: str
    names: list[str]
    # The files among those that people added.
    foreign: Collection[str]

    def record(self, *, complete: bool) -> None:
        files = None
        if complete:
            found = _list_files(self.folder, self.names)
            files = {name: state for name, state in found.items() if name not in self.foreign}
        record = Record(key=self.key, names=self.names, files=files)
        write_atomic(self.folder / RECORD, record.model_dump_json())


def make_room(folder: Location, names: list[str], key: str, inputs: Collection[Location]) -> Claim:
    """Deletes only what the same run would write again, and moves the rest to `earlier/`."""
    path = folder / RECORD
    last = Record.model_validate_json(path.read_bytes()) if path.exists() else Record(key=key)
    read = {name for name in (*names, *last.names) if _holds_any(folder / name, inputs)}
    for name in names:
        if name in read:
            raise InputError(f"{folder / name} is an input of this run; choose another out=")
        if name not in last.names and (folder / name).exists():
            raise InputError(f"{folder / name} is not from an earlier run; choose another out=")

    found, written = _list_files(folder, set(last.names) - read), last.files or {}
    intact = {name for name, state in found.items() if written.get(name) == state}
    in_the_way = {name for name in found if name.partition("/")[0] in names}
    if set(found) <= {"config.yaml"} and (last.files is None or intact == set(found)):
        deleted, moved = set(found), set[str]()
    elif last.key == key and last.files is not None:
        deleted, moved = intact, (in_the_way & set(written)) - intact
    else:
        # The corrected annotations of a search stay where a training's manifest expects them.
        deleted, moved = set(), intact | in_the_way

    kept = folder / "earlier" / f"{time.strftime('%Y%m%d-%H%M%S')}-{last.key[:8]}"
    while kept.exists():
        kept = kept.with_name(f"{kept.name}+")
    for name in _whole_folders(deleted, found, last.names):
        remove(folder / name)
    for name in _whole_folders(moved, found, last.names):
        move(folder / name, kept / name)
    if moved:
        what = "changed files" if last.key == key and last.files else "earlier results"
        log_lines(f"The {what} in {folder} were moved to {kept}")
    return Claim(folder, key, names, set(found) - deleted - moved)


def _holds_any(place: Location, paths: Iterable[Location]) -> bool:
    def real(path: Location) -> str:
        return f"{path.resolve() if isinstance(path, Path) else path}/"

    return any(real(each).startswith(real(place)) for each in paths)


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


def _whole_folders(chosen: set[str], found: Collection[str], names: list[str]) -> list[str]:
    """Lists the chosen files by `names`. A name stands for its files if all of them are chosen."""
    paths = []
    for name in names:
        inside = {each for each in found if each.partition("/")[0] == name}
        paths += [name] if inside and inside <= chosen else sorted(inside & chosen)
    return paths
