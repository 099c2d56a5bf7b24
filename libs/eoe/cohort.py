"""A labelled cohort: its two classes, and its division by patient."""

import itertools
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from mucosa.libs.eoe.settings import Recipe
from mucosa.libs.errors import InputError
from mucosa.libs.io.labels import require_one_spelling, resolve_positive
from mucosa.libs.manifest import ManifestRow, held_out_patients

Sizes = Mapping[ManifestRow, tuple[int, int]]


@dataclass(frozen=True)
class Split:
    name: str
    train: list[ManifestRow]
    test: list[ManifestRow]


def check_labels(entries: Sequence[ManifestRow]) -> set[str]:
    if unlabelled := [entry.name for entry in entries if not entry.label]:
        raise InputError(f"{unlabelled[0]} has no label; give a manifest with a label on every row")
    labels = {entry.label for entry in entries}
    require_one_spelling(labels, "the manifest")
    return labels


def classes_of(entries: Sequence[ManifestRow], positive: str | None) -> tuple[str, str]:
    """The negative class and the positive one."""
    labels = check_labels(entries)
    if len(labels) != 2:
        raise InputError(f"two classes are needed, and the labels are {sorted(labels)}")
    positive = resolve_positive(labels, positive)
    return (labels - {positive}).pop(), positive


def given_splits(entries: list[ManifestRow], *, by_fold: bool) -> list[Split]:
    """By the manifest's `fold` column if wanted, else by its `split`; none if it has neither."""
    if by_fold and any(entry.fold for entry in entries):
        folds: dict[str, str] = {}
        for entry in entries:
            if not entry.fold:
                raise InputError(f"{entry.name} has no fold; fill it in on every row")
            if folds.setdefault(entry.patient, entry.fold) != entry.fold:
                raise InputError(f"patient {entry.patient} is in two folds; a patient has one")
        return [
            _divided(f"fold {fold}", entries, {name for name in folds if folds[name] == fold})
            for fold in sorted(set(folds.values()))
        ]
    held_out = held_out_patients(entries, [])
    return [_divided("the given split", entries, held_out)] if held_out else []


def splits_of(sizes: Sizes, recipe: Recipe, *, by_fold: bool) -> list[Split]:
    entries, rng = list(sizes), np.random.default_rng(recipe.seed)
    if not (splits := given_splits(entries, by_fold=by_fold)):
        entries = _balanced(sizes, rng) if recipe.balance else entries
        tested = set_aside({each: sizes[each] for each in entries}, recipe.test_share, rng)
        splits = [_divided("a split by patient", entries, tested)]
    labels = {entry.label for entry in sizes}
    for split in splits:
        if missing := labels - {entry.label for entry in split.train}:
            raise InputError(f"{split.name} leaves no '{min(missing)}' image to train on")
    return splits


def validation_split(train: list[ManifestRow], recipe: Recipe) -> Split:
    """The patients that decide when to stop; none unless both parts then have both classes."""
    rng = np.random.default_rng([recipe.seed, 1])
    split = _divided("", train, set_aside(dict.fromkeys(train), recipe.watch_share, rng))
    if all(len({entry.label for entry in part}) == 2 for part in (split.train, split.test)):
        return split
    return Split("", train, [])


def set_aside(
    strata: Mapping[ManifestRow, Hashable], share: float, rng: np.random.Generator
) -> set[str]:
    """Each class's patients are dealt in order of stratum, so each gets its share."""
    labels, kinds = defaultdict(set), defaultdict(set)
    for entry, stratum in strata.items():
        labels[entry.patient].add(entry.label)
        kinds[entry.patient].add(str(stratum))
    order = sorted(
        (sorted(labels[name]), sorted(kinds[name]), rng.random(), name) for name in sorted(kinds)
    )
    return {
        name
        for _, patients in itertools.groupby(order, key=lambda each: each[0])
        for turn, (*_, name) in enumerate(patients)
        if round((turn + 1) * share) > round(turn * share)
    }


def _balanced(sizes: Sizes, rng: np.random.Generator) -> list[ManifestRow]:
    groups = defaultdict(list)
    for entry, size in sizes.items():
        groups[size, entry.label].append(entry)
    labels, kept = {label for _, label in groups}, set()
    for (size, _), group in groups.items():
        fewest = min(len(groups.get((size, label), ())) for label in labels)
        kept |= {group[index] for index in rng.permutation(len(group))[:fewest]}
    if not kept:
        raise InputError("no image size occurs in both classes; set balance=false")
    return [entry for entry in sizes if entry in kept]


def _divided(name: str, entries: list[ManifestRow], tested: set[str]) -> Split:
    return Split(
        name,
        [entry for entry in entries if entry.patient not in tested],
        [entry for entry in entries if entry.patient in tested],
    )
