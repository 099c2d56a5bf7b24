from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest

from mucosa.libs.eoe.cohort import classes_of, splits_of, validation_split
from mucosa.libs.eoe.settings import Recipe
from mucosa.libs.errors import InputError
from mucosa.libs.manifest import ManifestEntry

RECIPE = Recipe(preset="default")


def image(name, label, **fields):
    return replace(ManifestEntry.alone(str(name), Path(str(name))), label=label, **fields)


def test_the_papers_split_is_balanced_by_class_and_size():
    counts = {(4140, 3096): (29, 40), (2010, 1548): (150, 126), (1360, 1024): (55, 55)}
    sizes = {
        image((size, label, n), label): size
        for size, both in counts.items()
        for label, count in zip(("EoE", "non-EoE"), both, strict=True)
        for n in range(count)
    }
    (split,) = splits_of(sizes, Recipe(preset="paper", balance=True), by_fold=False)
    assert Counter(entry.label for entry in split.train) == {"EoE": 147, "non-EoE": 147}
    assert Counter(entry.label for entry in split.test) == {"EoE": 63, "non-EoE": 63}
    tested = Counter((sizes[entry], entry.label) for entry in split.test)
    assert all(tested[size, "EoE"] == tested[size, "non-EoE"] for size in counts)


@pytest.mark.parametrize("seed", range(5))
def test_no_patient_is_in_two_parts(seed):
    sizes = {image(n, "ab"[n % 40 % 2], patient=f"p{n % 40}"): (n % 3, 1) for n in range(150)}
    recipe = RECIPE.model_copy(update={"seed": seed})
    (split,) = splits_of(sizes, recipe, by_fold=False)
    validation = validation_split(split.train, recipe)
    parts = [
        {entry.patient for entry in part}
        for part in (validation.train, validation.test, split.test)
    ]
    assert list(map(len, parts)) == [24, 4, 12]
    assert len(set().union(*parts)) == 40


@pytest.mark.parametrize(
    ("labels", "given", "expected"),
    [
        (["non-EoE", "EoE"], None, ("non-EoE", "EoE")),
        (["malignant", "benign"], None, ("benign", "malignant")),
        (["None", "Active"], None, ("None", "Active")),
        (["Crohn", "UC"], "crohn", ("UC", "Crohn")),
    ],
)
def test_the_positive_class(labels, given, expected):
    assert classes_of([image(label, label) for label in labels], given) == expected


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        (["EoE", "eoe", "control"], "both 'EoE' and 'eoe'"),
        (["active EoE", "active  EoE", "control"], "spell it one way"),
        (["EoE", "EoE"], "two classes are needed"),
        (["EoE", ""], "has no label"),
        (["Crohn", "UC"], "give positive="),
    ],
)
def test_unusable_labels(labels, cause):
    with pytest.raises(InputError, match=cause):
        classes_of([image(index, label) for index, label in enumerate(labels)], None)


@pytest.mark.parametrize(("column", "values"), [("fold", "12"), ("split", ["train", "test"])])
def test_a_patient_on_both_sides_is_refused(column, values):
    sizes = {image(value, "EoE", patient="p", **{column: value}): (1, 1) for value in values}
    with pytest.raises(InputError, match=f"patient p is in two {column}s"):
        splits_of(sizes, RECIPE, by_fold=True)
