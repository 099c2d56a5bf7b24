"""Reads images with a classifier, or with another examiner, on the workers."""

from collections.abc import Sequence
from dataclasses import dataclass

from mucosa.libs.eoe.reading import Examiner, Reading, read_image
from mucosa.libs.manifest import Entry
from mucosa.ray_jobs.runtime.keeping import Keeper, Kept


@dataclass(frozen=True)
class Reader(Keeper):
    def read(self, entries: Sequence[Entry], examiner: Examiner) -> list[Kept[Reading]]:
        return self.once_each(
            "Reading images",
            entries,
            Reading,
            examiner.identity,
            lambda file, spread: read_image(file, examiner, spread),
        )
