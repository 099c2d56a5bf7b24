import pytest

from mucosa.libs.errors import InputError
from mucosa.libs.io.labels import splits_by_patient


def test_each_way_to_type_the_training_split_is_one():
    rows = [("a", ""), ("a", "Training"), ("a", "TRAIN"), ("b", "Test"), ("b", "test")]
    assert splits_by_patient(rows) == {"a": "train", "b": "test"}


@pytest.mark.parametrize("other", ["", "validation"])
def test_a_patient_has_one_split(other):
    with pytest.raises(InputError, match="patient a is in two splits"):
        splits_by_patient([("a", "test"), ("b", "train"), ("a", other)])
