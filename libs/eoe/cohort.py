"""Finds the two classes of a labelled cohort, and splits the cohort by patient."""

import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from mucosa.libs.eoe.settings import Recipe
from mucosa.libs.errors import InputError
from mucosa.libs.io.labels import require_one_spelling, resolve_positive
from mucosa.libs.manifest import ManifestEntry, held_out_patients

Sizes = Mapping[ManifestEntry, tuple[int, int]]


@dataclass(frozen=True)
class Split:
    """Holds the images to train on and those to test on, which share no patient."""

    name: str
    train: list[ManifestEntry]
    test: list[ManifestEntry]


def entries_of(splits: Iterable[Split]) -> list[ManifestEntry]:
    """Returns every image that is in any of the splits, once."""
    return list(dict.fromkeys(entry for split in splits for entry in split.train + split.test))


def check_labels(entries: Sequence[ManifestEntry]) -> set[str]:
    """Returns the labels in use, and raises if one is missing or is spelt in two ways."""
    if unlabelled := [entry.name for entry in entries if not entry.label]:
        raise InputError(f"{unlabelled[0]} has no label; give a manifest with a label on every row")
    labels = {entry.label for entry in entries}
    require_one_spelling(labels, "the manifest")
    return labels


def classes_of(entries: Sequence[ManifestEntry], positive: str | None) -> tuple[str, str]:
    """Returns the negative class and the positive one."""
    labels = check_labels(entries)
    if len(labels) != 2:
        raise InputError(f"two classes are needed, and the labels are {sorted(labels)}")
    positive = resolve_positive(labels, positive)
    return (labels - {positive}).pop(), positive


def given_splits(entries: list[ManifestEntry], *, by_fold: bool) -> list[Split]:
    """Returns the splits that the manifest itself gives, which may be none.

    They follow its `fold` column if it has one and `by_fold` is set, and otherwise its `split`.
    """
    if by_fold and any(entry.fold for entry in entries):
        folds: dict[str, str] = {}
        for entry in entries:
            if not entry.fold:
                raise InputError(f"{entry.name} has no fold; fill it in on every row")
            if folds.setdefault(entry.patient, entry.fold) != entry.fold:
                raise InputError(f"patient {entry.patient} is in two folds; a patient has one")
        return [
            _split(f"fold {fold}", entries, {name for name in folds if folds[name] == fold})
            for fold in sorted(set(folds.values()))
        ]
    held_out = held_out_patients(entries, [])
    return [_split("the given split", entries, held_out)] if held_out else []


def splits_of(sizes: Sizes, recipe: Recipe, *, by_fold: bool) -> list[Split]:
    """Returns the manifest's own splits, or else one random split by patient.

    `sizes` has each image's width and height, by which a random split is stratified.
    """
    entries = list(sizes)
    rng = np.random.default_rng(recipe.seed)
    if not (splits := given_splits(entries, by_fold=by_fold)):
        entries = _balanced(sizes, rng) if recipe.balance else entries
        strata = {entry: sizes[entry] for entry in entries}
        test_patients = _sample_patients(strata, recipe.test_share, rng)
        splits = [_split("a split by patient", entries, test_patients)]
    labels = {entry.label for entry in sizes}
    for split in splits:
        if missing := labels - {entry.label for entry in split.train}:
            raise InputError(f"{split.name} leaves no '{min(missing)}' image to train on")
    return splits


def validation_split(train: list[ManifestEntry], recipe: Recipe) -> Split:
    """Splits off, as `test`, the patients that decide when training stops.

    None are split off unless both parts then have both classes.
    """
    rng = np.random.default_rng([recipe.seed, 1])
    split = _split("", train, _sample_patients(dict.fromkeys(train), recipe.watch_share, rng))
    if all(len({entry.label for entry in part}) == 2 for part in (split.train, split.test)):
        return split
    return Split("", train, [])


def _sample_patients(
    strata: Mapping[ManifestEntry, Hashable], share: float, rng: np.random.Generator
) -> set[str]:
    """Returns a random share of each class's patients.

    They are picked at even steps in order of stratum, so that each stratum gives its share.
    """
    labels = defaultdict(set)
    patient_strata = defaultdict(set)
    for entry, stratum in strata.items():
        labels[entry.patient].add(entry.label)
        patient_strata[entry.patient].add(str(stratum))
    sort_keys = {
        patient: (sorted(labels[patient]), sorted(patient_strata[patient]), rng.random(), patient)
        for patient in sorted(labels)
    }
    ordered = sorted(sort_keys, key=lambda patient: sort_keys[patient])
    return {
        patient
        for _, patients in itertools.groupby(ordered, key=lambda patient: labels[patient])
        for index, patient in enumerate(patients)
        if round((index + 1) * share) > round(index * share)
    }


def _balanced(sizes: Sizes, rng: np.random.Generator) -> list[ManifestEntry]:
    """Drops images at random until each image size has as many of one class as of the other."""
    groups = defaultdict(list)
    for entry, size in sizes.items():
        groups[size, entry.label].append(entry)
    labels = {label for _, label in groups}
    kept = set()
    for (size, _), group in groups.items():
        fewest = min(len(groups.get((size, label), ())) for label in labels)
        kept |= {group[index] for index in rng.permutation(len(group))[:fewest]}
    if not kept:
        raise InputError("no image size occurs in both classes; set balance=false")
    return [entry for entry in sizes if entry in kept]


def _split(name: str, entries: list[ManifestEntry], test_patients: set[str]) -> Split:
    return Split(
        name,
        [entry for entry in entries if entry.patient not in test_patients],
        [entry for entry in entries if entry.patient in test_patients],
    )
