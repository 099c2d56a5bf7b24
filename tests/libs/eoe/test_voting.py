import cv2
import numpy as np
import pytest
from PIL import Image

from mucosa.libs.eoe.scoring import PatchScores, score_image
from mucosa.libs.eoe.settings import Strategy, Vote
from mucosa.libs.eoe.simulation import draw_biopsy
from mucosa.libs.eoe.voting import Prediction, call_image
from mucosa.libs.slides import SlideFile
from mucosa.libs.status import SlideCoverage, Status

CLASSES = "non-EoE", "EoE"


class Constant:
    identity = "constant"
    batch_px = 1 << 18
    strategy = Strategy(name="test", input_px=224, patch_px=224)

    def __init__(self, value):
        self.value = value
        self.limits = {}

    def __call__(self, patches):
        return np.full((len(patches), 1), self.value)


def patch_scores(probabilities, status=Status.OK):
    return PatchScores(
        SlideCoverage(problems=[] if status == Status.OK else ["it is blurred"]),
        outputs=np.reshape(probabilities, (-1, 1)),
    )


@pytest.mark.parametrize(
    ("probabilities", "vote", "expected"),
    [
        ([0.6, 0.1], Vote(), True),
        ([0.99, 0.4, 0.4], Vote(), False),
        ([0.99, 0.4, 0.4], Vote(threshold=0.3), True),
        ([0.99, 0.4, 0.4], Vote(aggregate="mean"), True),
        ([0.45, 0.48, 0.7, 0.72, 0.0, 0.01], Vote(aggregate="clusters"), True),
    ],
)
def test_aggregation(probabilities, vote, expected):
    assert call_image(patch_scores(probabilities), vote) is expected


def test_what_was_not_wholly_read_is_never_negative():
    failed = Prediction.of("a", patch_scores([0.1], Status.INCOMPLETE), CLASSES, Vote())
    assert (failed.label, failed.probability, failed.vote_share) == (None, None, None)
    assert (
        Prediction.of("a", patch_scores([0.9], Status.INCOMPLETE), CLASSES, Vote()).label == "EoE"
    )


@pytest.mark.parametrize(
    ("blur_px", "mpp", "status"),
    [(0.3, None, "ok"), (12, None, "incomplete"), (4, 0.5, "incomplete")],
)
def test_a_blurred_photograph_is_incomplete(tmp_path, blur_px, mpp, status):
    pixels = draw_biopsy((1100, 900), None, np.random.default_rng(0))
    Image.fromarray(cv2.GaussianBlur(pixels, (0, 0), blur_px)).save(tmp_path / "a.jpg", quality=92)
    assert score_image(SlideFile(tmp_path / "a.jpg", mpp), Constant(0.1)).status == status


def test_scores_that_are_not_numbers_are_an_error(tmp_path):
    Image.fromarray(draw_biopsy((400, 300), None, np.random.default_rng(0))).save(
        tmp_path / "a.png"
    )
    with pytest.raises(FloatingPointError):
        score_image(SlideFile(tmp_path / "a.png"), Constant(np.nan))
