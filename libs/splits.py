"""A manifest's `split` column. A patient on both sides of one would flatter every figure."""

from collections.abc import Iterable

from mucosa.libs.errors import InputError

TRAIN = "train"


def splits_by_patient(rows: Iterable[tuple[str, str]]) -> dict[str, str]:
    """From each row's patient and split, as they were typed."""
    splits: dict[str, str] = {}
    for patient, typed in rows:
        name = TRAIN if typed.lower() in {"", "training"} else typed.lower()
        if splits.setdefault(patient, name) != name:
            raise InputError(f"patient {patient} is in two splits; a patient belongs to one")
    return splits
