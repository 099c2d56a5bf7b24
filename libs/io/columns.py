"""Matches the titles that people give their columns to the columns that Mucosa reads."""

import difflib
import functools
import re
from collections.abc import Collection, Sequence

from mucosa.libs.errors import InputError

# Other titles for a column, as `column_key` spells them. They count where its own title is absent.
NUMBERED = r"_?(id|no|nr|num|number|code)"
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
DECISIVE = "patient", "specimen", "visit", "stain", "split"
LEAST_LIKENESS = 0.8


@functools.lru_cache
def column_key(title: str) -> str:
    """Spells `Peak count` and `Peak.count` as peak_count, and `Patient ID` as patient."""
    key = re.sub(r"[\s_.()\[\]/:#*-]+", "_", title.lower()).strip("_")
    return re.sub(r"^(patient|case|specimen)_?id$", r"\1", key)


def name_columns(titles: Sequence[str], wanted: Collection[str], source: str) -> list[str]:
    """Returns each title's key, or the `wanted` column that it stands for."""
    keys = list(map(column_key, titles))
    for name in (each for each in wanted if each not in keys):
        meant = [i for i, key in enumerate(keys) if re.fullmatch(SYNONYMS.get(name, name), key)]
        if meant[1:]:
            raise InputError(
                f"{source} has the columns '{titles[meant[0]]}' and '{titles[meant[1]]}'; "
                f"call one of them '{name}'"
            )
        if meant:
            keys[meant[0]] = name
        elif name in DECISIVE and (
            like := difflib.get_close_matches(name, keys, 1, LEAST_LIKENESS)
        ):
            raise InputError(
                f"{source} has the column '{titles[keys.index(like[0])]}'; call it '{name}' if "
                "it is that, or else something less like it"
            )
    return keys
