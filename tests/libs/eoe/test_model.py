import pytest
import torch
from PIL import Image

from mucosa.libs.bundle import TrainedOn, write_bundle
from mucosa.libs.eoe.model import CLASSIFIER, Classifier, ClassifierCard
from mucosa.libs.eoe.settings import Strategy, Vote
from mucosa.libs.errors import InputError
from mucosa.libs.nets.pytorch.classifier import ClassifierNet
from mucosa.libs.nets.pytorch.export import export_net
from mucosa.libs.nets.spec import ClassifierSpec
from mucosa.libs.slides import SlideFile
from mucosa.libs.slides.write import write_slide
from tests.helpers import tissue

CLASSES = "non-EoE", "EoE"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Returns an untrained classifier of abutting 112 µm patches, with no limits on appearance."""
    torch.manual_seed(0)
    net = ClassifierNet(ClassifierSpec(backbone="test_resnet", classes=CLASSES, side_px=64))
    card = ClassifierCard(
        classes=CLASSES,
        strategy=Strategy(name="test", input_px=64, patch_um=112, stride=1),
        trained_on=TrainedOn.of("nothing", [], appearances=[]),
    )
    folder = tmp_path_factory.mktemp("model")
    write_bundle(folder, card, {CLASSIFIER: export_net(net, net.spec)})
    return Classifier.load(folder)


@pytest.fixture
def photo(tmp_path):
    Image.fromarray(tissue(448, 448)).save(tmp_path / "a.png")
    return tmp_path / "a.png"


def test_a_path_gets_the_same_prediction_as_its_slide_file(model, photo):
    expected = model.predict(SlideFile(photo, fallback_mpp=0.5))
    assert (expected.path, expected.status, expected.patches) == ("a.png", "ok", 4)
    for image in (photo, str(photo), SlideFile(photo)):
        assert model.predict(image, mpp=0.5) == expected


def test_a_path_is_called_by_the_given_vote(model, photo):
    low, high = (Vote(aggregate="mean", threshold=threshold) for threshold in (0.01, 0.99))
    assert model.predict(photo, low, mpp=0.5).label == "EoE"
    assert model.predict(photo, high, mpp=0.5).label == "non-EoE"


def test_mpp_serves_only_where_the_file_has_no_pixel_size(model, photo, tmp_path):
    assert model.predict(photo, mpp=0.25).patches == 1
    with pytest.raises(InputError, match="pass mpp="):
        model.predict(photo)
    write_slide(tmp_path / "a.tif", tissue(448, 448), 0.5)
    assert model.predict(tmp_path / "a.tif", mpp=0.25).patches == 4


def test_a_file_that_was_replaced_is_read_again(model, photo):
    assert model.predict(photo, mpp=0.5).patches == 4
    Image.fromarray(tissue(448, 672)).save(photo)
    assert model.predict(photo, mpp=0.5).patches == 6


def test_a_missing_file_is_named(model, tmp_path):
    with pytest.raises(InputError, match=r"absent\.png"):
        model.predict(tmp_path / "absent.png", mpp=0.5)
