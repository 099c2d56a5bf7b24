"""Matches the titles that people give their columns to the columns that Mucosa reads."""

import difflib
import functools
import re
from collections.abc import Collection, Sequence

from mucosa.libs.errors import InputError

NUMBERED = r"_?(id|no|nr|num|number|code)"
# These other titles, as `column_key` spells them, stand for a column whose own title is absent.
SYNONYMS = {
    "patient": rf"patients?({NUMBERED})?|(subject|participant|pt)({NUMBERED})?",
    "case": rf"cases?({NUMBERED})?",
    "specimen": rf"specimens?({NUMBERED}|_name)?",
    "visit": rf"visits?({NUMBERED}|_name|_date)?|time_?point",
    "site": r"((biopsy|anatomic|anatomical)_?)?sites?",
    "stain": r"stain(s|ing|_type|_name)",
    "mpp": r"(mpp|pixel_?size)(_.*[uμµ]m.*)?|(microns|[uμµ]m)(_per)?_(px|pixel)",
    "age": r"age(_in)?_years",
    "label": r"labels",
    "annotations": r"annotations?(_file|_path)?",
    "peak_count": r"peak_?(eos_|eosinophil_)?counts?(_.*hpf)?",
}
# Overlooking one of these would pool slides that belong apart, or read a slide wrongly.
CRITICAL_COLUMNS = "patient", "specimen", "visit", "stain", "split"
MIN_SIMILARITY = 0.8


@functools.lru_cache
def column_key(title: str) -> str:
    """Normalises a title: `Peak count` and `Peak.count` to peak_count, `Patient ID` to patient."""
    key = re.sub(r"[\s_.()\[\]/:#*-]+", "_", title.lower()).strip("_")
    return re.sub(r"^(patient|case|specimen)_?id$", r"\1", key)


def name_columns(titles: Sequence[str], wanted: Collection[str], source: str) -> list[str]:
    """Returns each title's key, or the `wanted` column that it stands for.

    Raises `InputError` if two titles stand for one column, or one nearly spells a critical column.
    """
    keys = list(map(column_key, titles))
    for name in (column for column in wanted if column not in keys):
        matches = [i for i, key in enumerate(keys) if re.fullmatch(SYNONYMS.get(name, name), key)]
        if len(matches) > 1:
            raise InputError(
                f"{source} has the columns '{titles[matches[0]]}' and '{titles[matches[1]]}'; "
                f"call one of them '{name}'"
            )
        if matches:
            keys[matches[0]] = name
        elif name in CRITICAL_COLUMNS:
            similar = difflib.get_close_matches(name, keys, 1, MIN_SIMILARITY)
            if similar:
                raise InputError(
                    f"{source} has the column '{titles[keys.index(similar[0])]}'; "
                    f"call it '{name}' if it is that, or else something less like it"
                )
    return keys
