import numpy as np
import pytest
import torch
from torch._subclasses import FakeTensorMode

from mucosa.libs.cells import batches
from mucosa.libs.cells.labels import read_labels
from mucosa.libs.cells.layer_lesson import LayerLesson
from mucosa.libs.cells.point_lesson import PointLesson
from mucosa.libs.eoe import lesson as patch_lesson
from mucosa.libs.eoe.settings import Recipe
from mucosa.libs.eos.anatomy import ESOPHAGUS
from mucosa.libs.manifest import read_entries
from mucosa.libs.nets.dense import DenseNet
from mucosa.libs.nets.lesson import Round
from mucosa.libs.nets.picture import PictureNet
from mucosa.libs.nets.schedule import SMALL_BACKBONE, Schedule
from mucosa.libs.nets.spec import NetSpec, PictureSpec

SCHEDULE = Schedule(
    backbone=SMALL_BACKBONE, mpp=1, steps=1, learning_rate=1, crop_px=64, dulled_share=1
)
PATCHES = {"image": [b"not decoded"] * 2, "label": ["healthy", "ill"]}


@pytest.fixture
def pretended_gpu(monkeypatch):
    """Its tensors hold no values, but refuse to mix with the CPU's as a real card's do."""
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: False)
    monkeypatch.setattr(
        patch_lesson,
        "decode_jpeg",
        lambda files, _, device: [torch.zeros(3, 64, 64, device=device).byte() for _ in files],
    )
    # A DataLoader needs the value of a tensor, for its seed.
    monkeypatch.setattr(
        batches, "data_loader", lambda draw, turn, _: [map(torch.from_numpy, draw(2, turn.rng))]
    )
    with FakeTensorMode(allow_non_fake_inputs=True):
        yield torch.device("cuda")


def first_loss(lesson):
    turn = Round(0, 1, 2, np.random.default_rng(0), lambda *_: [PATCHES])
    return next(lesson.losses(lesson.net, turn))


def test_the_cell_lessons_keep_their_tensors_on_the_gpu(demo, pretended_gpu):
    entry = read_entries(str(demo / "cohorts-0/eos/manifest.csv"))[0]
    slides = [read_labels(entry, None, ESOPHAGUS, {})]
    with pretended_gpu:
        detector, segmenter = (
            DenseNet(NetSpec(backbone=SMALL_BACKBONE, classes=classes, mpp=1, stride_px=8))
            for classes in (ESOPHAGUS.targets, ESOPHAGUS.layers)
        )
    assert first_loss(PointLesson(detector, SCHEDULE, slides, 6)).is_cuda
    assert first_loss(LayerLesson(segmenter, SCHEDULE, slides)).is_cuda


def test_the_classifiers_lesson_keeps_its_tensors_on_the_gpu(pretended_gpu):
    with pretended_gpu:
        net = PictureNet(PictureSpec(backbone="resnet18", classes=PATCHES["label"], side_px=64))
    lesson = patch_lesson.PatchLesson(net, Recipe(preset="default"), (4, 4), 1, watched=False)
    assert first_loss(lesson).is_cuda
