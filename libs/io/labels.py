"""Interprets names that people type: their spellings, the positive class, and patients' splits."""

import re
from collections.abc import Iterable

from mucosa.libs.errors import InputError

TRAIN = "train"
HEALTHY = re.compile(
    r"(non|no|not)[\W_].*|non?eoe|(normal|healthy|control|benign|negative)s?\b.*|ctrl|none|no|0|false",
    re.IGNORECASE,
)


def first_spellings(names: Iterable[str]) -> dict[str, str]:
    """Maps each name to the first one that differs from it only in case, spacing or a full stop."""
    firsts: dict[str, str] = {}
    keys = {name: " ".join(name.casefold().rstrip(".").split()) for name in names}
    return {name: firsts.setdefault(key, name) for name, key in keys.items()}


def require_one_spelling(names: set[str], source: str) -> None:
    """Raises `InputError` if two names differ only in case, spacing or a full stop."""
    for name, first in first_spellings(sorted(names)).items():
        if first != name:
            raise InputError(f"{source} has both '{first}' and '{name}'; spell it one way")


def resolve_positive(labels: set[str], given: str | None) -> str:
    """Returns the label of the positive class.

    That is the one `given`; else EoE; else the only one whose name does not say that it is healthy.
    """
    named = [label for label in labels if label.casefold() == (given or "EoE").casefold()]
    diseased = [label for label in labels if not HEALTHY.fullmatch(label)]
    candidates = named if named or given else diseased
    if len(candidates) != 1:
        raise InputError(f"give positive=, as the one of {sorted(labels)} that is to be found")
    return candidates[0]


def splits_by_patient(rows: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Returns each patient's split, from rows of a patient and a split as they were typed.

    An empty split means training. A patient in two splits raises `InputError`.
    """
    splits: dict[str, str] = {}
    for patient, typed in rows:
        name = TRAIN if typed.lower() in {"", "training"} else typed.lower()
        if splits.setdefault(patient, name) != name:
            raise InputError(f"patient {patient} is in two splits; a patient belongs to one")
    return splits
