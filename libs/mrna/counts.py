"""Turns cells of text into raw counts."""

import re
from collections.abc import Sequence

import numpy as np

from mucosa.libs.arrays import Array
from mucosa.libs.errors import InputError
from mucosa.libs.mrna.lane import Probes

# Three zeros could be a thousand.
WHOLE_NUMBER = re.compile(r"(\d{1,12})(?:[.,]0{1,2})?")


def read_counts(cells: Sequence[str], probes: Probes, lane: str) -> Array:
    texts = [cells[row].strip() for row in probes.rows]
    if not (all(texts) and "".join(texts).isdecimal()):
        for index, text in enumerate(texts):
            if not (found := WHOLE_NUMBER.fullmatch(text)):
                raise InputError(
                    f"{lane} has '{text}' for {probes.names[index]}; raw counts are whole numbers, "
                    "without separators of thousands"
                )
            texts[index] = found[1]
    return np.array(texts, float)
