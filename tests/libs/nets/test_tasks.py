import numpy as np
import pytest
import torch
from torch._subclasses import FakeTensorMode

from mucosa.libs.cells.labels import read_labels
from mucosa.libs.cells.training import batches
from mucosa.libs.cells.training.detection import DetectionTask
from mucosa.libs.cells.training.segmentation import SegmentationTask
from mucosa.libs.eoe import training as classification
from mucosa.libs.eoe.settings import Recipe
from mucosa.libs.eos.anatomy import EPITHELIUM, ESOPHAGUS, STROMA
from mucosa.libs.eos.simulation import write_biopsy
from mucosa.libs.manifest import read_manifest
from mucosa.libs.nets.config import SMALL_BACKBONE, NetConfig
from mucosa.libs.nets.pytorch.classifier import ClassifierNet
from mucosa.libs.nets.pytorch.dense import DenseNet
from mucosa.libs.nets.pytorch.task import Round
from mucosa.libs.nets.spec import ClassifierSpec, DenseSpec
from mucosa.libs.reports.pictures import jpeg
from tests.helpers import fit_in_process, tissue

STEPS = 30
BATCH_SIZE = 8
LEARNING_RATE = 0.01
CLASSES = "healthy", "ill"
PATCHES = {
    "image": [jpeg(tissue(64, 64, seed, grain)) for seed in range(4) for grain in (1, 8)],
    "label": CLASSES * 4,
}
TASKS = "detection", "segmentation", "classification"


@pytest.fixture(scope="module")
def slides(tmp_path_factory):
    folder = tmp_path_factory.mktemp("biopsy")
    write_biopsy(folder / "a.tif", {EPITHELIUM: 60, STROMA: 20}, seed=0)
    (folder / "m.csv").write_text("path,patient,annotations,complete\na.tif,p,a.geojson,yes")
    (entry,) = read_manifest(str(folder / "m.csv"))
    return [read_labels(entry, None, ESOPHAGUS, {})]


@pytest.fixture
def fake_gpu(monkeypatch):
    """Its tensors hold no values, but refuse to mix with the CPU's as a real card's do."""
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: False)
    monkeypatch.setattr(
        classification,
        "decode_jpeg",
        lambda files, _, device: [torch.zeros(3, 64, 64, device=device).byte() for _ in files],
    )
    # A DataLoader needs the value of a tensor, for its seed.
    monkeypatch.setattr(
        batches,
        "data_loader",
        lambda draw, training_round, _: [map(torch.from_numpy, draw(2, training_round.rng))],
    )
    with FakeTensorMode(allow_non_fake_inputs=True):
        yield torch.device("cuda")


def new_net(kind, backbone):
    if kind == "classification":
        return ClassifierNet(ClassifierSpec(backbone=backbone, classes=CLASSES, side_px=64))
    classes = ESOPHAGUS.targets if kind == "detection" else ESOPHAGUS.layers
    return DenseNet(DenseSpec(backbone=backbone, classes=classes, mpp=1, stride_px=4))


def new_task(kind, net, slides, dulled_share=0):
    if kind == "classification":
        recipe = Recipe(preset="default", epochs=STEPS, learning_rate=LEARNING_RATE)
        return classification.ClassificationTask(net, recipe, (4, 4), 1, validated=False)
    config = NetConfig(
        backbone=net.spec.backbone,
        mpp=1,
        crop_px=64,
        steps=STEPS,
        rounds=1,
        batch_size=BATCH_SIZE,
        learning_rate=LEARNING_RATE,
        dulled_share=dulled_share,
    )
    if kind == "detection":
        return DetectionTask(net, config, slides, 6)
    return SegmentationTask(net, config, slides)


def read_patches(*_):
    return [PATCHES]


def first_loss(task):
    training_round = Round(0, 1, BATCH_SIZE, np.random.default_rng(0), read_patches)
    return next(task.losses(task.net, training_round))


@pytest.mark.parametrize("kind", TASKS)
def test_a_loss_mixes_no_cpu_tensor_with_those_of_a_fake_gpu(kind, slides, fake_gpu):
    with fake_gpu:
        net = new_net(kind, "resnet18" if kind == "classification" else SMALL_BACKBONE)
    assert first_loss(new_task(kind, net, slides, dulled_share=1)).is_cuda


@pytest.mark.parametrize("kind", TASKS)
def test_training_lowers_the_loss(kind, slides):
    def loss_on_a_fixed_batch():
        torch.manual_seed(0)
        return first_loss(task).item()

    torch.manual_seed(0)
    task = new_task(kind, new_net(kind, "test_resnet"), slides)
    before = loss_on_a_fixed_batch()
    fit_in_process(task, read_batches=read_patches)
    assert loss_on_a_fixed_batch() < 0.7 * before
