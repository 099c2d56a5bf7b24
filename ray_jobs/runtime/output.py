"""An `out=` folder: one run at a time, whole files only, and no earlier result overwritten."""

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
from mucosa.ray_jobs.runtime.earlier_runs import make_room
from mucosa.ray_jobs.runtime.lock import only_writer
from mucosa.ray_jobs.runtime.shared_storage import require_persistent

FORMAT_VERSION = 1
# The summary is first to go and last to come: a folder that has one holds a finished run.
ALWAYS = ("summary.json", "report.html", "config.yaml")
LOG = "errors.log"
# The keys that name files which a job reads.
INPUT_KEYS = ("data", "also", "model", "before")


@dataclass(frozen=True)
class Output:
    folder: Location
    config: Job
    # The last run here ended without a word: it was killed, or a file crashed its process.
    crashed: bool
    require_ours: Callable[[], None]

    @property
    def work(self) -> Location:
        """Finished pieces, under keys made from all that went into them."""
        return self.folder / ".work"

    def make_picture_folders(self, *names: str) -> None:
        """Marked, so that no later command takes their pictures for slides."""
        self.require_ours()
        for name in names:
            write_atomic(self.folder / name / PICTURES_MARKER, "")

    def finish(self, summary: Mapping[str, object], **for_report: object) -> None:
        self.require_ours()
        name = job_name(type(self.config))
        header = {"format_version": FORMAT_VERSION, "mucosa": VERSION, "job": name}
        write_atomic(self.folder / "report.html", render(name, **header, **summary, **for_report))
        write_atomic(self.folder / "summary.json", to_json({**header, **summary}, indent=2))
        log_lines(f"Report: {self.folder / 'report.html'}")


@contextmanager
def open_output(config: Job, results: Sequence[str], inputs: object) -> Iterator[Output]:
    """`results` names what the job writes. `inputs` changes whenever they could."""
    folder = to_path(config.out)
    require_persistent(folder)
    with only_writer(folder) as require_ours, _logging_faults(folder):
        running = folder / ".work" / "running"
        output = Output(folder, config, running.exists(), require_ours)
        settings = config.model_dump(mode="json", exclude={"compute", "out"})
        key = digest(code_digest(), settings, inputs)
        read = [to_path(settings[name]) for name in INPUT_KEYS if settings.get(name)]
        claim = make_room(folder, [*ALWAYS, *results], key, read)
        claim.record(complete=False)
        saved = yaml.safe_dump(config.model_dump(mode="json"), allow_unicode=True)
        write_atomic(folder / "config.yaml", saved)
        write_atomic(running, "")
        try:
            yield output
        finally:
            running.unlink(missing_ok=True)
        claim.record(complete=True)


@contextmanager
def _logging_faults(folder: Location) -> Iterator[None]:
    """Adds the tracebacks of any faults in Mucosa itself to the folder's log."""
    handler, path = logging.StreamHandler(tracebacks := io.StringIO()), folder / LOG
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    errors.logger.addHandler(handler)
    try:
        yield
    finally:
        errors.logger.removeHandler(handler)
        if text := tracebacks.getvalue():
            write_atomic(path, (path.read_bytes() if path.exists() else b"") + text.encode())
            log_lines(f"Log: {path}")
