"""The slides of a job, and their labels, with what is wrong with each."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from mucosa.conf.schema import AnnotatedJob
from mucosa.libs.cells.labels import LabelledSlide, Vocabulary, read_labels
from mucosa.libs.errors import InputError, explain
from mucosa.libs.files import digest, fingerprint
from mucosa.libs.manifest import Entry, left_out_of
from mucosa.libs.parallel import Result
from mucosa.ray_jobs.runtime.console import say
from mucosa.ray_jobs.runtime.fan_out import Workers


def attempt(entry: Entry, work: Callable[[], Result]) -> Result | str:
    """The result, or why there is none. No one slide stops a job."""
    try:
        return work()
    except Exception as error:
        return explain(error, entry.name)


def state_of(entries: Sequence[Entry]) -> str:
    """Changes when any row, slide or annotation file does."""

    def files(entry: Entry) -> object:
        return entry.file(None), entry.annotations and fingerprint(entry.annotations)

    # In an object store, each file costs a round trip.
    with ThreadPoolExecutor(16) as threads:
        states = threads.map(lambda entry: attempt(entry, partial(files, entry)), entries)
        return digest(entries, *states)


def by_stain(entries: Sequence[Entry]) -> tuple[list[Entry], list[str]]:
    """Returns the slides that may be H&E, and a note on each of the others."""
    notes = left_out_of(entries)
    say(*notes)
    return [each for each in entries if not each.is_other_stain], notes


def load_labels(
    entries: Sequence[Entry], config: AnnotatedJob, vocabulary: Vocabulary, workers: Workers
) -> tuple[list[LabelledSlide], list[str]]:
    """The slides whose labels are sound, and the problems of the others."""
    known = {name.casefold() for name in vocabulary.classes}
    if unknown := [name for name in config.classes.values() if name.casefold() not in known]:
        raise InputError(
            f"classes= names '{unknown[0]}'; use one of {', '.join(vocabulary.classes)}"
        )
    read = partial(
        read_labels, fallback_mpp=config.mpp, vocabulary=vocabulary, renames=config.classes
    )

    def lead(entry: Entry) -> LabelledSlide | str:
        return attempt(entry, lambda: workers.spread(read, [entry])[0])

    results = workers.each("Reading labels", lead, entries)
    problems = [each for each in results if isinstance(each, str)]
    say(*problems)
    if len(problems) == len(results):
        raise InputError("no slide has labels that can be used")
    slides = [each for each in results if not isinstance(each, str)]
    for slide in (each for each in slides if each.unchecked):
        say(f"{slide.entry.name}: unchecked candidates that are ignored: {slide.unchecked}")
    return slides, problems
