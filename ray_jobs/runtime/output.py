"""An `out=` folder: one run at a time, whole files only, and no earlier result overwritten."""

import json
import shutil
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import yaml
from filelock import FileLock, Timeout
from pydantic_core import to_json

from mucosa.conf.schema import Job
from mucosa.libs.errors import InputError
from mucosa.libs.files import digest, locate, write_whole
from mucosa.libs.reports.page import render
from mucosa.libs.version import VERSION
from mucosa.ray_jobs.runtime.config import job_name
from mucosa.ray_jobs.runtime.console import say

FORMAT_VERSION = 1
# The summary is first to go and last to come: a folder that has one holds a finished run.
ALWAYS = ("summary.json", "report.html", "config.yaml")


@dataclass(frozen=True)
class Output:
    folder: Path
    config: Job

    @property
    def work(self) -> Path:
        """Finished pieces, under keys made from all that went into them."""
        return self.folder / ".work"

    def finish(self, summary: Mapping[str, object], **for_report: object) -> None:
        name = job_name(type(self.config))
        header = {"format_version": FORMAT_VERSION, "mucosa": VERSION, "job": name}
        write_whole(self.folder / "report.html", render(name, **header, **summary, **for_report))
        write_whole(self.folder / "summary.json", to_json({**header, **summary}, indent=2))
        say(f"Report: {self.folder / 'report.html'}")


@contextmanager
def open_output(config: Job, results: Sequence[str], inputs: object) -> Iterator[Output]:
    """`results` names what the job writes. `inputs` changes whenever they could."""
    folder = locate(config.out)
    if not isinstance(folder, Path):
        raise InputError("out= must be a folder on a disk, not a URL")
    if "runtime_resources" in folder.parts:
        raise InputError(f"out={config.out} would vanish with the job's folder; give a full path")
    output = Output(folder, config)
    output.work.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(output.work / "lock").acquire(blocking=False)
    except Timeout as error:
        raise InputError(
            f"another run is writing to {folder}; wait, or choose another out="
        ) from error
    with lock:
        settings = config.model_dump(mode="json", exclude={"compute", "out"})
        _make_room(output, [*ALWAYS, *results], digest(VERSION, settings, inputs))
        write_whole(
            folder / "config.yaml",
            yaml.safe_dump(config.model_dump(mode="json"), allow_unicode=True),
        )
        yield output


def _make_room(output: Output, names: list[str], key: str) -> None:
    folder, record = output.folder, output.work / "run.json"
    last = json.loads(record.read_bytes()) if record.exists() else {"key": key, "names": []}
    for name in names:
        if name not in last["names"] and (folder / name).exists():
            raise InputError(f"{folder / name} is not from an earlier run; choose another out=")
    old = [folder / name for name in last["names"] if (folder / name).exists()]
    if last["key"] != key and any(path.name != "config.yaml" for path in old):
        kept = folder / "earlier" / f"{time.strftime('%Y%m%d-%H%M%S')}-{last['key'][:8]}"
        kept.mkdir(parents=True, exist_ok=True)
        for path in old:
            path.rename(kept / path.name)
        say(f"The earlier results in {folder} were moved to {kept}")
    else:
        for path in old:
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    write_whole(record, json.dumps({"key": key, "names": names}))
