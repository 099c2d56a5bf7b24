import numpy as np
import pytest
import torch
from torch._subclasses import FakeTensorMode

from mucosa.libs.cells.labels import read_labels
from mucosa.libs.cells.training import batches
from mucosa.libs.cells.training.detection import DetectionTask
from mucosa.libs.cells.training.segmentation import SegmentationTask
from mucosa.libs.eoe import training as patch_lesson
from mucosa.libs.eoe.settings import Recipe
from mucosa.libs.eos.anatomy import ESOPHAGUS
from mucosa.libs.manifest import read_entries
from mucosa.libs.nets.config import SMALL_BACKBONE, NetConfig
from mucosa.libs.nets.pytorch.classifier import ClassifierNet
from mucosa.libs.nets.pytorch.dense import DenseNet
from mucosa.libs.nets.pytorch.task import Round
from mucosa.libs.nets.spec import ClassifierSpec, DenseSpec

SCHEDULE = NetConfig(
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
        batches, "data_loader", lambda draw, round_, _: [map(torch.from_numpy, draw(2, round_.rng))]
    )
    with FakeTensorMode(allow_non_fake_inputs=True):
        yield torch.device("cuda")


def first_loss(task):
    round_ = Round(0, 1, 2, np.random.default_rng(0), lambda *_: [PATCHES])
    return next(task.losses(task.net, round_))


def test_the_cell_lessons_keep_their_tensors_on_the_gpu(demo, pretended_gpu):
    entry = read_entries(str(demo / "cohorts-0/eos/manifest.csv"))[0]
    slides = [read_labels(entry, None, ESOPHAGUS, {})]
    with pretended_gpu:
        detector, segmenter = (
            DenseNet(DenseSpec(backbone=SMALL_BACKBONE, classes=classes, mpp=1, stride_px=8))
            for classes in (ESOPHAGUS.targets, ESOPHAGUS.layers)
        )
    assert first_loss(DetectionTask(detector, SCHEDULE, slides, 6)).is_cuda
    assert first_loss(SegmentationTask(segmenter, SCHEDULE, slides)).is_cuda


def test_the_classifiers_lesson_keeps_its_tensors_on_the_gpu(pretended_gpu):
    with pretended_gpu:
        net = ClassifierNet(
            ClassifierSpec(backbone="resnet18", classes=PATCHES["label"], side_px=64)
        )
    task = patch_lesson.ClassificationTask(
        net, Recipe(preset="default"), (4, 4), 1, validated=False
    )
    assert first_loss(task).is_cuda
