"""Manages an `out=` folder: one run at a time, whole files only, no earlier result overwritten."""

import io
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import yaml
from pydantic_core import to_json

from mucosa.conf.schema import Job
from mucosa.libs import errors
from mucosa.libs.io.files import PICTURES_MARKER, Location, digest, to_path, write_atomic
from mucosa.libs.reports.page import render
from mucosa.libs.version import VERSION, code_digest
from mucosa.ray_jobs.runtime.config import job_name
from mucosa.ray_jobs.runtime.console import log_lines
from mucosa.ray_jobs.runtime.earlier_runs import clear_folder
from mucosa.ray_jobs.runtime.lock import lock_folder
from mucosa.ray_jobs.runtime.shared_storage import require_persistent

FORMAT_VERSION = 1
# The summary is removed first and written last, so a folder that has one holds a finished run.
COMMON_FILES = ("summary.json", "report.html", "config.yaml")
LOG_FILE = "errors.log"
# These config keys name files that a job reads.
INPUT_KEYS = ("data", "also", "model", "before")


@dataclass(frozen=True)
class Output:
    """Represents the locked `out=` folder of a running job."""

    folder: Location
    config: Job
    # This is true if the last run here was killed, or a file crashed its process.
    crashed: bool
    # This raises if another run has taken the folder.
    require_lock: Callable[[], None]

    @property
    def work(self) -> Location:
        """Returns the folder of intermediate results, each keyed by all that went into it."""
        return self.folder / ".work"

    def make_picture_folders(self, *names: str) -> None:
        """Creates marked folders, so that no later command takes their pictures for slides."""
        self.require_lock()
        for name in names:
            write_atomic(self.folder / name / PICTURES_MARKER, "")

    def finish(self, summary: Mapping[str, object], **for_report: object) -> None:
        """Writes `report.html`, and then `summary.json`, which marks the run as finished.

        The report's template gets both `summary` and `for_report`.
        """
        self.require_lock()
        name = job_name(type(self.config))
        header = {"format_version": FORMAT_VERSION, "mucosa": VERSION, "job": name}
        write_atomic(self.folder / "report.html", render(name, **header, **summary, **for_report))
        write_atomic(self.folder / "summary.json", to_json({**header, **summary}, indent=2))
        log_lines(f"Report: {self.folder / 'report.html'}")


@contextmanager
def open_output(config: Job, results: Sequence[str], inputs: object) -> Iterator[Output]:
    """Locks and clears the job's `out=` folder, saves the config there, and yields the folder.

    `results` names the top-level files and folders that the job writes. `inputs` must change
    whenever the job's inputs do.
    """
    folder = to_path(config.out)
    require_persistent(folder)
    with lock_folder(folder) as require_lock, _logging_faults(folder):
        running = folder / ".work" / "running"
        output = Output(folder, config, running.exists(), require_lock)
        settings = config.model_dump(mode="json", exclude={"compute", "out"})
        key = digest(code_digest(), settings, inputs)
        input_paths = [to_path(settings[name]) for name in INPUT_KEYS if settings.get(name)]
        run_outputs = clear_folder(folder, [*COMMON_FILES, *results], key, input_paths)
        run_outputs.record(complete=False)
        saved = yaml.safe_dump(config.model_dump(mode="json"), allow_unicode=True)
        write_atomic(folder / "config.yaml", saved)
        write_atomic(running, "")
        try:
            yield output
        finally:
            running.unlink(missing_ok=True)
        run_outputs.record(complete=True)


@contextmanager
def _logging_faults(folder: Location) -> Iterator[None]:
    """Sends the tracebacks of any faults in Mucosa itself to the folder's log, not the console."""
    path = folder / LOG_FILE
    tracebacks = io.StringIO()
    handler = logging.StreamHandler(tracebacks)
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    errors.logger.addHandler(handler)
    try:
        yield
    finally:
        errors.logger.removeHandler(handler)
        if text := tracebacks.getvalue():
            write_atomic(path, (path.read_bytes() if path.exists() else b"") + text.encode())
            log_lines(f"Log: {path}")
