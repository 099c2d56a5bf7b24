import pytest

from mucosa.libs.eoe.voting import Prediction
from mucosa.libs.mrna.scoring import Score
from mucosa.libs.workup import compare, of_images, of_score


@pytest.mark.parametrize(
    ("labels", "finding"),
    [(["a", "EoE"], "EoE"), ([None, "EoE"], "EoE"), (["a", None], "no result"), (["a"], "not EoE")],
)
def test_an_unread_image_is_never_a_negative(labels, finding):
    images = [
        Prediction(path="", status="ok", label=label, patches=1, reason="") for label in labels
    ]
    assert of_images(images, "EoE") == finding


def test_a_score_near_the_cutoff_is_borderline():
    score = Score(patient="p", visit="", status="ok", call="Control", near_cutoff=True)
    assert of_score(score, "EoE") == "borderline"


def test_disagreement_and_failure_are_said():
    comparison = compare(
        {"count": "EoE", "score": "not EoE", "net": "no result"}, {"net": ["it broke"]}
    )
    assert comparison.agree is False
    assert comparison.remarks == [
        "They disagree: the count says EoE; the score says not EoE",
        "The net has no result: it broke",
    ]
    assert compare({"count": "EoE", "score": "no result"}, {}).agree is None
