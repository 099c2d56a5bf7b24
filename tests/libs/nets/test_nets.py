import numpy as np
import pytest
import safetensors.torch
import timm
import torch

from mucosa.libs.errors import InputError
from mucosa.libs.hca.model import load_model
from mucosa.libs.nets.config import NetConfig
from mucosa.libs.nets.predict import predict
from mucosa.libs.nets.pytorch.augment import jitter_stain
from mucosa.libs.nets.pytorch.dense import DenseNet
from mucosa.libs.nets.pytorch.runtime import TorchNet, restore, starting_net
from mucosa.libs.nets.runtime import OnnxNet
from mucosa.libs.nets.spec import DenseSpec
from mucosa.libs.slides import Box, open_slide
from tests.helpers import tissue, write_tiff

BATCH = np.stack([tissue(96, 160, seed) for seed in range(3)])
SPEC = DenseSpec(backbone="resnet18", classes=("cell",), mpp=1, stride_px=4)


def test_both_runtimes_agree():
    stored = load_model().stored_nets()["proposer"]
    expected = OnnxNet(stored)(BATCH)
    np.testing.assert_allclose(TorchNet(restore(stored), stored.spec)(BATCH), expected, atol=1e-3)
    np.testing.assert_allclose(
        TorchNet(restore(stored), stored.spec, half=True)(BATCH), expected, atol=0.15
    )


def test_batching_changes_nothing(tmp_path):
    slide = open_slide(write_tiff(tmp_path / "a.tif", tissue()))
    net = OnnxNet(load_model().stored_nets()["proposer"])
    boxes = [Box(0, 0, 64, 64), Box(64, 0, 64, 64), Box(0, 64, 96, 64), Box(9, 9, 64, 64)]
    results = []
    for batch_px in (1, 1 << 20):
        net.batch_px = batch_px
        outputs = predict(net, slide, boxes, [])
        results.append(np.concatenate([logits.ravel() for _, logits in outputs]))
    np.testing.assert_allclose(*results, atol=1e-4)


def test_scores_that_are_not_numbers_are_an_error(tmp_path):
    net = DenseNet(SPEC)
    torch.nn.init.constant_(net.logits.bias, torch.nan)
    slide = open_slide(write_tiff(tmp_path / "a.tif", tissue()))
    with pytest.raises(FloatingPointError):
        list(predict(TorchNet(net, net.spec), slide, [Box(0, 0, 64, 64)], []))


def test_weights_from_a_local_file(tmp_path):
    source = timm.create_model("resnet18").state_dict()
    safetensors.torch.save_file(source, tmp_path / "w.safetensors")
    net = DenseNet(SPEC, str(tmp_path / "w.safetensors"))
    assert torch.equal(net.backbone.conv1.weight, source["conv1.weight"])
    with pytest.raises(InputError, match="could not be loaded"):
        DenseNet(SPEC, str(tmp_path / "missing.safetensors"))


def test_a_backbone_cannot_name_a_hub():
    with pytest.raises(InputError, match="no backbone named"):
        DenseNet(SPEC.model_copy(update={"backbone": "hf-hub:timm/resnet18"}))


def test_continuing_with_a_new_class_keeps_what_was_learned():
    earlier = load_model().stored_nets()["proposer"]
    config = NetConfig(backbone="unused", mpp=9, steps=1, learning_rate=1)
    net = starting_net(config, ("Immature ganglion cell",), 4, earlier)
    assert net.spec.classes == ("Ganglion cell", "Immature ganglion cell")
    np.testing.assert_allclose(
        TorchNet(net, net.spec)(BATCH)[..., :1], OnnxNet(earlier)(BATCH), atol=1e-3
    )


def test_stain_jitter_varies_the_tissue_and_leaves_glass_bright():
    torch.manual_seed(0)
    picture = tissue(64, 64)
    picture[:16] = 250
    jittered = jitter_stain(torch.from_numpy(np.stack([picture] * 200)))
    assert jittered[:, :16].min() > 190
    assert (jittered[:, 16:].mean((1, 2)).std(0) > 12).all()
