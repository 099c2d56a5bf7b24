import json
import shutil
from pathlib import Path

import pytest

from mucosa.libs.errors import InputError
from mucosa.libs.hca import model as hca_model
from mucosa.libs.hca.model import load_model

STARTER = Path(hca_model.__file__).with_name("starter")


@pytest.fixture
def bundle(tmp_path):
    return shutil.copytree(STARTER, tmp_path / "bundle")


def edit_card(bundle, **changes):
    path = bundle / "model.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_the_starter_is_small_and_says_what_it_is():
    assert sum(file.stat().st_size for file in STARTER.parents[1].glob("*/starter/*")) < 50e6
    model = load_model()
    assert "model-labelled" in model.card.trained_on.description
    assert any("immature" in caution for caution in model.cautions)


def test_identity_follows_what_decides_a_score(bundle):
    assert load_model(bundle).identity == load_model().identity
    edit_card(bundle, thresholds={"proposal": 0.4})
    assert load_model(bundle).identity != load_model().identity


def test_damaged_weights_are_refused(bundle):
    weights = bundle / "proposer.safetensors"
    weights.write_bytes(weights.read_bytes()[:-64] + bytes(64))
    with pytest.raises(InputError, match=r"proposer .* does not match"):
        load_model(bundle)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [({"format_version": 3}, "later release"), ({"task": "eos"}, "not this command's model")],
)
def test_other_bundles_are_refused(bundle, changes, cause):
    edit_card(bundle, **changes)
    with pytest.raises(InputError, match=cause):
        load_model(bundle)
