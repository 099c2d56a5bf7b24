import numpy as np
import pytest

from mucosa.libs.arrays import sigmoid, softmax
from mucosa.libs.hca.model import load_model
from mucosa.libs.nets.config import NetConfig
from mucosa.libs.nets.pytorch.export import export_net
from mucosa.libs.nets.pytorch.runtime import TorchNet, restore, starting_net
from mucosa.libs.nets.runtime import OnnxNet
from mucosa.libs.slides import Box, open_slide
from tests.helpers import tissue

TINY = NetConfig(
    backbone="test_vit", weights="none", blocks=2, mpp=1, crop_px=64, steps=1, learning_rate=1
)
BATCH = np.stack([tissue(64, 64, seed) // (seed + 1) for seed in range(3)])


@pytest.fixture(scope="module")
def net():
    return starting_net(TINY, ("a", "b"), 8, None)


@pytest.fixture(scope="module")
def stored(net):
    return export_net(net, net.spec)


def test_eight_bits_keep_the_nets_scores_in_both_runtimes(net, stored):
    expected = TorchNet(net, net.spec)(BATCH)
    assert expected.shape == (3, 8, 8, 2)
    for running in (OnnxNet(stored), TorchNet(restore(stored), net.spec)):
        assert (running(BATCH) - expected).std() < 0.1 * expected.std((0, 1, 2)).min()


def test_a_pictures_scores_do_not_depend_on_its_batch(stored):
    running = OnnxNet(stored)
    np.testing.assert_array_equal(running(BATCH)[2], running(BATCH[2:])[0])


def test_continuing_keeps_the_window_and_what_was_learned(stored):
    net = starting_net(TINY.model_copy(update={"crop_px": 96}), ("c",), 8, stored)
    assert (net.spec.classes, net.spec.window_px) == (("a", "b", "c"), 64)
    before = TorchNet(restore(stored), stored.spec)(BATCH)
    np.testing.assert_allclose(TorchNet(net, net.spec)(BATCH)[..., :2], before, atol=1e-5)


@pytest.mark.parametrize(("name", "scores"), [("segmenter", softmax), ("verifier", sigmoid)])
def test_the_starters_runtimes_agree_on_real_tissue(real_data, name, scores):
    stored = load_model().stored_nets()[name]
    slide = open_slide(real_data / "bowel/ileum.tif")
    spec = stored.spec
    pixels = slide.read(Box.around(800 / spec.mpp, 1500 / spec.mpp, spec.window_px), spec.mpp)[None]
    in_onnx = OnnxNet(stored)(pixels)
    in_torch = TorchNet(restore(stored), spec)(pixels)
    assert np.abs(scores(in_onnx) - scores(in_torch)).mean() < 0.02
    assert np.corrcoef(in_onnx.ravel(), in_torch.ravel())[0, 1] > 0.98
