"""Reads the labels of annotated slides on the workers."""

from collections.abc import Sequence
from functools import partial

from mucosa.conf.schema import AnnotatedJob
from mucosa.libs.cells.labels import LabelledSlide, LabelSet, read_labels
from mucosa.libs.errors import InputError
from mucosa.libs.manifest import ManifestEntry
from mucosa.ray_jobs.runtime.console import log_lines
from mucosa.ray_jobs.runtime.inputs import attempt
from mucosa.ray_jobs.runtime.workers.base import Workers


def load_labels(
    entries: Sequence[ManifestEntry], config: AnnotatedJob, label_set: LabelSet, workers: Workers
) -> tuple[list[LabelledSlide], list[str]]:
    """Returns the slides whose labels are sound, and the problems of the others."""
    known = {name.casefold() for name in label_set.classes}
    if unknown := [name for name in config.classes.values() if name.casefold() not in known]:
        raise InputError(
            f"classes= names '{unknown[0]}'; use one of {', '.join(label_set.classes)}"
        )
    read = partial(
        read_labels, fallback_mpp=config.mpp, label_set=label_set, renames=config.classes
    )

    def read_on_worker(entry: ManifestEntry) -> LabelledSlide | str:
        return attempt(entry, lambda: workers.map(read, [entry])[0])

    results = workers.for_each("Reading labels", read_on_worker, entries)
    problems = [result for result in results if isinstance(result, str)]
    log_lines(*problems)
    if len(problems) == len(results):
        raise InputError("no slide has labels that can be used")
    slides = [result for result in results if not isinstance(result, str)]
    for slide in slides:
        if slide.unchecked:
            log_lines(
                f"{slide.entry.name}: unchecked candidates that are ignored: {slide.unchecked}"
            )
    return slides, problems
