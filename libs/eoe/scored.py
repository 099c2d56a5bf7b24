"""A labelled image, with what a model made of it."""

from dataclasses import dataclass

from mucosa.libs.arrays import Array
from mucosa.libs.eoe.reading import Reading
from mucosa.libs.manifest import Entry


@dataclass(frozen=True)
class Scored:
    entry: Entry
    positive: bool
    reading: Reading

    @property
    def probabilities(self) -> Array:
        return self.reading.outputs[:, 0]
