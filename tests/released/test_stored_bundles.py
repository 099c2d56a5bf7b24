"""Checks that the bundles of d2c35fa load and run, and that its tables keep their columns."""

import io
import json
import shutil
import subprocess
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import timm
import torch
from PIL import Image
from pyarrow import parquet

from mucosa.libs.eoe.model import Classifier
from mucosa.libs.eoe.patches import tile_grid
from mucosa.libs.eoe.settings import Strategy
from mucosa.libs.eoe.tiles import Shard
from mucosa.libs.hca.simulation import draw_wall
from mucosa.libs.io.files import digest
from mucosa.libs.manifest import ManifestEntry
from mucosa.libs.mrna.model import ScoreModel
from mucosa.libs.mrna.scoring import score_source
from mucosa.libs.mrna.sources import read_source
from mucosa.libs.nets.pytorch.classifier import ClassifierNet
from mucosa.libs.nets.pytorch.export import export_net
from mucosa.libs.nets.spec import ClassifierSpec
from mucosa.libs.slides import open_slide
from tests.helpers import run_job, summary_of, tissue, write_tiff

COMMIT = "d2c35fa"


@pytest.fixture(scope="module")
def starters(tmp_path_factory):
    """Returns the folders of that commit's starters, by task."""
    paths = {task: f"libs/{task}/starter" for task in ("hca", "eos")}
    if not shutil.which("git"):
        pytest.skip("git is not installed")
    command = ["git", "archive", COMMIT, *paths.values()]
    archive = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True)
    if archive.returncode:
        pytest.skip(f"this checkout's history lacks {COMMIT}")
    folder = tmp_path_factory.mktemp("starters")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as tar:
        for member in tar:
            if member.isfile():
                (folder / member.name).parent.mkdir(parents=True, exist_ok=True)
                (folder / member.name).write_bytes(tar.extractfile(member).read())
    return {task: folder / path for task, path in paths.items()}


@pytest.fixture(scope="module")
def slide(tmp_path_factory):
    """Returns a small slide of synthetic submucosa with one ganglion cell."""
    wall = draw_wall(np.array([[400.0, 800.0]]), np.random.default_rng(0))
    return write_tiff(tmp_path_factory.mktemp("slide") / "a.tif", wall[720:896, 330:506], mpp=1.0)


@pytest.fixture(scope="module")
def photograph(tmp_path_factory):
    """Returns an image of exactly one patch."""
    path = tmp_path_factory.mktemp("photograph") / "a.png"
    Image.fromarray(tissue(224, 224, grain=1.0)).save(path)
    return path


@pytest.fixture(scope="module")
def backbone():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        net = timm.create_model("test_resnet", num_classes=2).eval()
        torch.nn.init.normal_(net.get_classifier().weight)
    return net


@pytest.fixture(scope="module")
def classifier(stored, backbone, tmp_path_factory):
    """Builds a bundle of format 1 from that commit's model.json and its names for the weights."""
    document = json.loads((stored / "classifier.json").read_text())
    spec = document["nets"]["classifier"]["spec"]
    state = {f"backbone.{name}": tensor for name, tensor in backbone.state_dict().items()}
    state |= {"mean": torch.full((3,), 127.5), "spread": torch.full((3,), 127.5)}
    weights = safetensors.torch.save(
        {name: tensor.half() if tensor.ndim == 4 else tensor for name, tensor in state.items()}
    )
    net = ClassifierNet(ClassifierSpec(**spec))
    graph = export_net(net, net.spec).graph
    document["nets"] = {"classifier": {"spec": spec, "checksum": digest(weights, graph)}}
    folder = tmp_path_factory.mktemp("classifier")
    (folder / "classifier.safetensors").write_bytes(weights)
    (folder / "classifier.onnx").write_bytes(graph)
    (folder / "model.json").write_text(json.dumps(document))
    return folder


@pytest.fixture(scope="module")
def columns(stored):
    return json.loads((stored / "columns.json").read_text())


def read_table(path):
    return pd.read_csv(path) if path.suffix == ".csv" else pd.read_parquet(path)


def test_its_mrna_bundle_gives_the_same_scores_and_calls(release):
    model = ScoreModel.load(release / "mrna")
    scores = score_source(model, read_source(str(release / "lanes/manifest.csv")))

    expected = pd.read_csv(release / "mrna-scores.csv")
    for score, row in zip(scores, expected.to_dict("records"), strict=True):
        # `near_cutoff` is not compared, because 0.2.0 defines it differently.
        for field in ("patient", "status", "call"):
            assert getattr(score, field) == row[field]
        assert score.scores == {name: row[f"p_{name}"] for name in model.card.classes}
        assert " | ".join(score.drivers) == row["drivers"]
    if "IGHE_score" in expected:
        markers = [score.marker.score for score in scores if score.marker]
        assert markers == expected["IGHE_score"].dropna().tolist()


def test_its_ganglion_starter_searches(starters, slide, tmp_path):
    _, summary = run_job("hca search", tmp_path, data=slide, model=starters["hca"], compute="local")
    (specimen,) = summary["specimens"]
    assert summary["model"]["source"] == str(starters["hca"])
    assert specimen["funnel"]["verified"] > 0
    assert 0 < specimen["best_score"] < 1


def test_its_eosinophil_starter_counts(starters, slide, tmp_path):
    _, summary = run_job("eos count", tmp_path, data=slide, model=starters["eos"], compute="local")
    (count,) = summary["slides"]
    assert summary["model"]["source"] == str(starters["eos"])
    assert any("smaller than one field" in reason for reason in count["reasons"])


def test_its_ganglion_starter_finds_the_same_real_cells(starters, stored_real, tmp_path):
    scan = stored_real / "scans/bowel.tif"
    run_job("hca search", tmp_path, data=scan, model=starters["hca"], compute="local")

    # Only places are compared, because 0.2.0 verifies in four orientations, which moves scores.
    expected = read_table(stored_real / "search/candidates.parquet").query("score > 0.5")
    found = read_table(tmp_path / "candidates.parquet").head(len(expected))
    np.testing.assert_allclose(
        found.sort_values("x")[["x", "y"]], expected.sort_values("x")[["x", "y"]], atol=2
    )


def test_its_eosinophil_starter_gives_the_same_real_count(starters, stored_real, tmp_path):
    scan = stored_real / "scans/esophagus.tif"
    _, summary = run_job("eos count", tmp_path, data=scan, model=starters["eos"], compute="local")

    (count,) = summary["slides"]
    (expected,) = summary_of(stored_real / "count")["slides"]
    assert (count["status"], count["call"]) == (expected["status"], expected["call"])
    # Another processor may round the 8-bit net differently, and so move a cell at the threshold.
    assert count["peak_count"] == pytest.approx(expected["peak_count"], abs=2)


def test_its_classifier_predicts_what_its_weights_give(classifier, backbone, photograph):
    prediction = Classifier.load(classifier).predict(open_slide(photograph).file)

    pixels = torch.tensor(np.array(Image.open(photograph))).permute(2, 0, 1)[None]
    with torch.no_grad():
        expected = backbone((pixels - 127.5) / 127.5).softmax(dim=1)[0, 1].item()
    assert prediction.patches == 1
    assert prediction.probability == pytest.approx(expected, abs=1e-3)
    assert prediction.label == ("EoE" if expected > 0.5 else "non-EoE")


@pytest.mark.parametrize(
    "command", ["hca search", "eos count", "eoe predict", "mrna score", "mrna normalize"]
)
def test_the_columns_of_its_tables_are_still_written(
    command, columns, stored, slide, photograph, classifier, tmp_path
):
    lanes = stored / "lanes/manifest.csv"
    keys = {
        "hca search": {"data": slide},
        "eos count": {"data": slide},
        "eoe predict": {"data": photograph, "model": classifier},
        "mrna score": {"data": lanes, "model": stored / "mrna"},
        "mrna normalize": {"data": lanes},
    }
    run_job(command, tmp_path, **keys[command], compute="local")
    for name, expected in columns[command].items():
        assert set(expected) <= set(read_table(tmp_path / name).columns), name


def test_the_columns_of_its_tile_shards_are_still_written(columns, photograph, tmp_path):
    strategy = Strategy(name="patch_224", input_px=224, patch_px=224)
    patches, _ = tile_grid(strategy, open_slide(photograph).file)
    shard = Shard(ManifestEntry.alone("a.png", photograph), patches)
    shard.write(tmp_path)

    schema = parquet.read_schema(tmp_path / shard.name)
    types = {field.name: str(field.type) for field in schema}
    assert columns["tile shard"].items() <= types.items()
    assert schema.metadata[b"format_version"] == b"1"
