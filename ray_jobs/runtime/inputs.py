"""Selects and fingerprints a job's slides, and turns a slide's failure into a message."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from mucosa.libs.errors import explain
from mucosa.libs.io.files import digest, fingerprint
from mucosa.libs.manifest import ManifestEntry, other_stain_notes
from mucosa.libs.parallel import Result
from mucosa.ray_jobs.runtime.console import log_lines


def attempt(entry: ManifestEntry, work: Callable[[], Result]) -> Result | str:
    """Returns the result of `work` or why it failed, so that no single slide stops a job."""
    try:
        return work()
    except Exception as error:
        return explain(error, entry.name)


def inputs_fingerprint(entries: Sequence[ManifestEntry]) -> str:
    """Returns a hash that changes when any manifest row, slide or annotation file does."""

    def file_states(entry: ManifestEntry) -> object:
        return entry.file(None), entry.annotations and fingerprint(entry.annotations)

    # In an object store, each file costs a round trip.
    with ThreadPoolExecutor(16) as threads:
        states = threads.map(lambda entry: attempt(entry, partial(file_states, entry)), entries)
        return digest(entries, *states)


def split_by_stain(entries: Sequence[ManifestEntry]) -> tuple[list[ManifestEntry], list[str]]:
    """Returns the slides that may be H&E, and a note on each of the others."""
    notes = other_stain_notes(entries)
    log_lines(*notes)
    return [entry for entry in entries if not entry.is_other_stain], notes
