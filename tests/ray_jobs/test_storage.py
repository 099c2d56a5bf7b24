"""Tests object storage against SeaweedFS, and disks and files that fail."""

import io
import json
import os
import resource
import shutil
import subprocess
import sys

import pandas as pd
import pytest
import s3fs

from mucosa.libs.io.files import to_path
from mucosa.ray_jobs.runtime import lock
from tests.helpers import COMMAND, run_command, run_job, summary_of
from tests.support.servers import BUCKET, Relay, object_store, wait_for

S3 = f"s3://{BUCKET}"
CRASH_ON_POISON = """
import os, sys
sys.addaudithook(lambda event, args: event == "open" and "poison.tif" in str(args) and os.abort())
"""


@pytest.fixture(scope="module")
def s3(demo, tmp_path_factory):
    if not shutil.which("weed"):
        pytest.skip("SeaweedFS is not installed; conda-forge has it")
    with object_store(tmp_path_factory.mktemp("s3")) as keys:
        store = s3fs.S3FileSystem(
            key=keys["AWS_ACCESS_KEY_ID"],
            secret=keys["AWS_SECRET_ACCESS_KEY"],
            endpoint_url=keys["AWS_ENDPOINT_URL"],
            use_listings_cache=False,
        )
        for folder in ("cohorts-0/hca", "cohorts-0/eoe", "hca-train"):
            for file in filter(lambda path: path.is_file(), (demo / folder).iterdir()):
                store.put_file(str(file), f"{S3}/{folder}/{file.name}")
        store.environment = {**os.environ, **keys}
        yield store


def search(out, data="cohorts-0/hca/manifest.csv"):
    return "hca", "search", f"data={S3}/{data}", f"model={S3}/hca-train", f"out={out}"


def test_a_search_from_and_into_a_bucket(s3, demo, monkeypatch):
    def candidates(folder):
        return pd.read_parquet(io.BytesIO(s3.cat_file(f"{folder}/candidates.parquet")))

    out = f"{S3}/runs/a b"
    monkeypatch.setattr(os, "environ", s3.environment)
    with lock.lock_folder(to_path(out)):
        assert "another run" in run_command(*search(out), env=s3.environment).stderr
    assert run_command(*search(out), env=s3.environment).returncode == 0
    expected = pd.read_parquet(demo / "hca-search/candidates.parquet")
    pd.testing.assert_frame_equal(candidates(out), expected)

    done = run_command(*search(out, "cohorts-0/hca"), env=s3.environment)

    assert done.returncode == 0, done.stderr
    assert json.loads(s3.cat_file(f"{out}/summary.json"))["slides"] == 4
    pd.testing.assert_frame_equal(candidates(s3.ls(f"{out}/earlier")[0]), expected)
    secret = s3.environment["AWS_SECRET_ACCESS_KEY"]
    assert not any(secret.encode() in content for content in s3.cat(s3.find(out)).values())


def test_a_lock_can_be_checked_while_its_holder_renews_it(s3, monkeypatch):
    def beat():
        return int(s3.cat_file(f"{out}/{lock.LOCK}").partition(b" ")[2] or 0)

    monkeypatch.setattr(os, "environ", s3.environment)
    monkeypatch.setattr(lock, "BEAT_S", 0.001)
    out = f"{S3}/renewed"
    with lock.lock_folder(to_path(out)) as check:
        wait_for(lambda: check() or beat() > 60, 60, pause=0)
    assert not s3.exists(f"{out}/{lock.LOCK}")


def test_training_keeps_its_tiles_checkpoints_and_bundle_in_a_bucket(s3):
    data = f"data={S3}/cohorts-0/eoe/manifest.csv"
    out = f"{S3}/models/eoe"
    keys = "backbone=test_resnet", "weights=none", "epochs=2", "strategy=whole_224", "int8=false"
    done = run_command("eoe", "train", data, f"out={out}", *keys, env=s3.environment)
    assert done.returncode == 0, done.stderr
    files = s3.find(out)
    assert any(name.endswith("state.pt") for name in files)
    assert sum(f"{BUCKET}/models/eoe/tensorboard/" in name for name in files) == 2
    done = run_command(
        "eoe", "predict", data, f"model={out}", f"out={S3}/calls", env=s3.environment
    )
    assert len(s3.cat_file(f"{S3}/calls/predictions.csv").splitlines()) == 21, done.stderr


def test_only_the_tiles_that_are_needed_are_read(s3, cohort):
    relay = Relay(s3.environment["AWS_ENDPOINT_URL"])
    url = f"{S3}/cohorts-0/hca/few-cells.tif"
    code = f"from mucosa.libs.slides import *; open_slide('{url}').read(Box(600, 600, 600, 300))"
    environment = s3.environment | {"AWS_ENDPOINT_URL": relay.url}
    subprocess.run([sys.executable, "-c", code], env=environment, check=True)
    assert 0 < sum(relay.sent_sizes) < (cohort / "few-cells.tif").stat().st_size / 4


def test_storage_that_fails_for_a_while_and_wrong_credentials(s3, demo, tmp_path):
    relay = Relay(s3.environment["AWS_ENDPOINT_URL"])
    environment = s3.environment | {"AWS_ENDPOINT_URL": relay.url, "AWS_MAX_ATTEMPTS": "1"}
    words = [COMMAND, *search(tmp_path / "out")]
    with subprocess.Popen(words, env=environment, stderr=subprocess.PIPE, text=True) as process:
        wait_for((tmp_path / "out/config.yaml").exists, pause=0.005)
        relay.is_cut = True
        said = process.stderr.read()
    assert process.returncode in (1, 2) and "Traceback" not in said and ": ok" not in said
    relay.is_cut = False
    assert subprocess.run(words, env=environment).returncode == 0
    pd.testing.assert_frame_equal(
        *(
            pd.read_parquet(folder / "candidates.parquet")
            for folder in (tmp_path / "out", demo / "hca-search")
        )
    )
    done = run_command(
        *search(tmp_path / "b"), env=environment | {"AWS_SECRET_ACCESS_KEY": "not-this"}
    )
    assert done.returncode == 2 and "not-this" not in done.stderr and "Traceback" not in done.stderr


def test_a_full_disk_leaves_no_half_result(demo, cohort, tmp_path):
    keys = {"data": cohort / "manifest.csv", "model": demo / "hca-train"}
    words = [f"{key}={value}" for key, value in {"out": tmp_path, **keys}.items()]
    done = run_command(
        "hca",
        "search",
        *words,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50_000,) * 2),
    )
    assert done.returncode == 2 and "too large" in done.stderr
    assert not [*tmp_path.rglob("*.part"), *tmp_path.glob("summary.json")]
    assert run_job("hca search", tmp_path, **keys)[0] == 0
    assert (tmp_path / "cases.csv").read_text() == (demo / "hca-search/cases.csv").read_text()


def test_a_slide_that_crashes_its_reader_fails_alone(demo, cohort, tmp_path):
    slides = tmp_path / "slides"
    slides.mkdir()
    for name in ("poison.tif", "sound.tif"):
        shutil.copy(cohort / "few-cells.tif", slides / name)
    (tmp_path / "sitecustomize.py").write_text(CRASH_ON_POISON)
    words = "hca", "search", f"data={slides}", f"model={demo / 'hca-train'}", f"out={tmp_path}/out"
    environment = {**os.environ, "PYTHONPATH": str(tmp_path)}

    assert run_command(*words, env=environment).returncode < 0
    assert run_command(*words, env=environment).returncode == 1

    poison, sound = summary_of(tmp_path / "out")["specimens"]
    assert (poison["status"], sound["status"]) == ("incomplete", "ok")
    assert "poison.tif" in poison["reasons"][0]
