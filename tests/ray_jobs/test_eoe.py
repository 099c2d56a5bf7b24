import json
import shutil

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import simplejpeg
import torch
from PIL import Image

from mucosa.libs.domain_shift import FEATURES
from mucosa.libs.eoe.model import CLASSIFIER, INT8, Classifier
from mucosa.libs.eoe.patches import tile_grid
from mucosa.libs.eoe.prototypes import image_distance
from mucosa.libs.eoe.scoring import score_image
from mucosa.libs.eoe.settings import Speedup
from mucosa.libs.eoe.simulation import draw_biopsy, write_cohort
from mucosa.libs.nets.pytorch.runtime import restore
from mucosa.libs.nets.split_graph import head_of, stem_of
from mucosa.libs.slides import SlideFile
from tests.helpers import GLASS, difference, run_job, summary_of, tissue


@pytest.fixture
def frozen(frozen_trunk):
    return {"backbone": "test_resnet", "weights": frozen_trunk, "frozen": True, "compute": "local"}


def test_tiles_are_a_plain_parquet_data_set(demo):
    tiles = pd.read_parquet(demo / "eoe-tiles/tiles")
    assert tiles.groupby("path").size().to_dict() == summary_of(demo / "eoe-tiles")["tiles"]
    assert summary_of(demo / "eoe-tiles")["workers"]["kind"] == "ray"
    row = tiles.query("path == 'patient-2.jpg' and x == 224 and y == 224").iloc[0]
    source = Image.open(demo / "cohorts-0/eoe/patient-2.jpg").crop((224, 224, 672, 672))
    expected = np.asarray(source.resize((224, 224), Image.Resampling.BICUBIC))
    assert (row["patient"], row["label"], row["width"]) == ("patient-2", "EoE", 448)
    assert difference(simplejpeg.decode_jpeg(row["image"]), expected) < 3


def test_training_reuses_the_tiles_and_learns_the_synthetic_images(demo):
    summary = summary_of(demo / "eoe-train")
    card = Classifier.load(demo / "eoe-train").card
    assert not (demo / "eoe-train/.work/tiles").exists()
    assert (card.held_out.accuracy.count, card.held_out.accuracy.total) == (6, 6)
    assert not any(
        card.trained_on.includes(name.removesuffix(".jpg")) for name in summary["tested_on"]
    )
    assert any((demo / "eoe-train/tensorboard").glob("events.*"))


def test_evaluation_leaves_out_the_patients_of_the_training(demo):
    summary = summary_of(demo / "eoe-evaluate")
    assert len(summary["seen_in_training"]) == 14
    by_peak = summary["evaluation"]["called_positive_by_peak_count"]
    assert {band: row["count"] for band, row in by_peak.items()} == {"0": 0, "15 or more": 3}


def test_predictions_are_those_of_eager_torch(demo):
    model = Classifier.load(demo / "eoe-train")
    patches, _ = tile_grid(model.card.strategy, SlideFile(demo / "cohorts-0/eoe/patient-1.jpg"))
    pixels = np.stack(list(patches.pictures()))
    with torch.no_grad():
        eager = restore(model.stored_nets()[CLASSIFIER]).eval()(torch.from_numpy(pixels))
    eager = eager[:, :2].softmax(1)
    np.testing.assert_allclose(model.scorer()(patches)[:, 0], eager[:, 1], atol=1e-4)
    row = pd.read_csv(demo / "eoe-predict/predictions.csv").iloc[0]
    assert (row["label"], row["probability"]) == (
        "non-EoE",
        pytest.approx(eager[:, 1].mean().item(), abs=1e-4),
    )


def test_bad_images_get_no_call_and_the_others_finish(demo, tmp_path):
    folder = tmp_path / "in"
    folder.mkdir()
    good = demo / "cohorts-0/eoe/patient-2.jpg"
    shutil.copy(good, folder / "=good.jpg")
    (folder / "cut.jpg").write_bytes(good.read_bytes()[:50_000])
    Image.new("RGB", (900, 700), (GLASS,) * 3).save(folder / "glass.png")
    Image.open(good).crop((400, 400, 550, 520)).save(folder / "small.png")
    status, _ = run_job("eoe predict", tmp_path / "out", data=folder, model=demo / "eoe-train")
    table = pd.read_csv(tmp_path / "out/predictions.csv", index_col="path")
    assert status == 1
    assert table["status"].to_dict() == {
        "'=good.jpg": "ok",
        "cut.jpg": "incomplete",
        "glass.png": "inadequate",
        "small.png": "inadequate",
    }
    assert table[["label", "probability"]].notna().sum(axis=1).tolist() == [2, 0, 0, 0]


def test_a_lamp_is_undone_and_pen_or_a_foreign_picture_is_never_negative(demo, tmp_path):
    def read(pixels):
        Image.fromarray(pixels.astype(np.uint8)).save(tmp_path / "a.png")
        return score_image(SlideFile(tmp_path / "a.png"), model.scorer())

    model = Classifier.load(demo / "eoe-train")
    pixels = np.asarray(Image.open(demo / "cohorts-0/eoe/patient-2.jpg"))
    sound = read(pixels)
    yellow = read(pixels * (1, 0.85, 0.6))
    assert not yellow.coverage.problems
    assert yellow.outputs.mean() == pytest.approx(sound.outputs.mean(), abs=0.05)
    is_left = np.arange(pixels.shape[1])[:, None] < 500
    assert "hidden by pen" in read(pixels * np.where(is_left, 0.2, 1)).coverage.problems[0]
    # Light blue over eosin has the hue of haematoxylin, so only the image's appearance shows it.
    assert read(pixels * np.where(is_left, (0.3, 0.5, 0.9), 1)).coverage.unfamiliar
    noise = np.random.default_rng(0).integers(0, 256, pixels.shape) * (1, 0.6, 1)
    assert read(noise).coverage.unfamiliar


def test_the_bundle_measures_features_against_its_prototypes(demo):
    model = Classifier.load(demo / "eoe-train")
    net = restore(model.stored_nets()[CLASSIFIER]).eval()
    patches, _ = tile_grid(model.card.strategy, SlideFile(demo / "cohorts-0/eoe/patient-1.jpg"))
    with torch.no_grad():
        features = net.without_classes().eval()(torch.from_numpy(np.stack([*patches.pictures()])))
    distance = np.median(model.scorer()(patches)[:, 1])
    assert distance == pytest.approx(
        image_distance(net.prototypes.numpy(), features.numpy()), abs=1e-4
    )
    assert distance < model.card.trained_on.limits[FEATURES][1]


def test_int8_is_allowed_only_by_the_bundle(demo, tmp_path, capsys):
    keys = {"data": demo / "cohorts-0/eoe/patient-2.jpg", "precision": "int8"}
    _, summary = run_job("eoe predict", tmp_path / "a", model=demo / "eoe-train", **keys)
    assert summary["predictions"][0]["label"] == "EoE"
    bundle = shutil.copytree(demo / "eoe-train", tmp_path / "model")
    card = json.loads((bundle / "model.json").read_text())
    card["shortcuts"]["precision=int8"] = {"allowed": False, "reason": "it changes 1 of 6 calls"}
    (bundle / "model.json").write_text(json.dumps(card))
    assert run_job("eoe predict", tmp_path / "b", model=bundle, **keys)[0] == 2
    assert "it changes 1 of 6 calls" in capsys.readouterr().err


@pytest.mark.parametrize("name", [CLASSIFIER, INT8])
def test_the_stem_and_the_head_of_a_net_are_the_whole(demo, name):
    model = Classifier.load(demo / "eoe-train")
    pixels = np.stack([tissue(224, 224, seed) for seed in range(3)])
    chained = model.net(name, head_of)(model.net(name, stem_of)(pixels))
    np.testing.assert_allclose(chained, model.net(name)(pixels), atol=1e-4)


def test_patches_that_share_their_work_keep_their_own_place(demo, tmp_path):
    sick, well = (
        draw_biopsy((2000, 1100), feature, np.random.default_rng(0)) for feature in ("global", None)
    )
    path = tmp_path / "a.png"
    Image.fromarray(np.hstack([well[:, :1000], sick[:, 1000:]])).save(path)
    model = Classifier.load(demo / "eoe-train")
    apart, shared = (
        score_image(SlideFile(path), model.scorer(Speedup(share=share))) for share in (False, True)
    )
    left, _, width, _ = apart.boxes.T
    clear = (left + width < 900) | (left > 1100)
    assert 0.2 < np.mean(apart.outputs[clear] > 0.5) < 0.8
    assert np.array_equal(apart.outputs[clear] > 0.5, shared.outputs[clear] > 0.5)
    assert not np.array_equal(apart.outputs, shared.outputs)


def test_an_int8_net_that_changes_a_call_is_not_kept(demo, tmp_path, frozen, monkeypatch):
    def contrary(stored, _):
        weights = safetensors.torch.load(stored.weights)
        flipped = {name: -value if ".fc." in name else value for name, value in weights.items()}
        return type(stored)(stored.spec, safetensors.torch.save(flipped), stored.graph)

    monkeypatch.setattr("mucosa.ray_jobs.steps.eoe_speedups.quantize", contrary)
    status, summary = run_job(
        "eoe train", tmp_path, data=demo / "cohorts-0/eoe/manifest.csv", **frozen
    )
    assert status == 0
    assert summary["card"]["shortcuts"]["precision=int8"] == {
        "allowed": False,
        "reason": "it changes 6 of 6 held-out calls",
    }
    assert list(Classifier.load(tmp_path).specs) == [CLASSIFIER]


@pytest.mark.parametrize("feature", ["local", "global"])
def test_the_study_tells_a_local_feature_from_a_global_one(tmp_path, frozen, feature):
    data = write_cohort(tmp_path / "in", feature, 28, seed=1)
    status, summary = run_job(
        "eoe study",
        tmp_path / "out",
        data=data,
        strategies="[whole_224,patch_224]",
        test_share=0.5,
        **frozen,
    )
    assert status == 0
    assert summary["strategies"]["patch_224"]["locality"]["reading"] == feature
    assert summary["strategies"]["whole_224"]["locality"] is None
    assert len(summary["baselines"]) == 3
    # Trained on random labels, nearly every patch is ambiguous.
    control = np.sum(summary["random_labels"]["histograms"], axis=0)
    assert control[7:13].sum() > 0.95 * control.sum()


def test_an_unreadable_image_is_named_and_left_out(demo, tmp_path, frozen):
    data = shutil.copytree(demo / "cohorts-0/eoe", tmp_path / "in")
    (data / "patient-3.jpg").write_text("no picture")
    status, summary = run_job(
        "eoe train", tmp_path / "out", data=data / "manifest.csv", int8=False, **frozen
    )
    assert status == 1
    assert "patient-3.jpg is damaged" in summary["problems"][0]
    assert len(summary["trained_on"] + summary["tested_on"]) == 19
