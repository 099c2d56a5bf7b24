"""Tests jobs and the server on a real head node, whose workers come and go."""

import contextlib
import json
import re
import shlex
import shutil
import threading

import httpx
import pandas as pd
import pytest
import yaml
from ray.autoscaler._private.util import prepare_config, validate_config

from mucosa.conf.schema import JOBS
from mucosa.conf.server import ServerSettings
from mucosa.libs.version import VERSION
from tests.helpers import COMMAND, run_job, summary_of
from tests.services import REPOSITORY, autoscaling_cluster
from tests.support.servers import free_port, kill_process_tree, running, wait_for

CLUSTER_FILES = "cluster.yaml", "deploy/hospital.yaml"
SUBMIT = "ray", "job", "submit", "--working-dir", ".", "--", "python", "-m"
THROUGH_THE_SDK = """
import json, sys, time
from ray.job_submission import JobSubmissionClient
client = JobSubmissionClient()
for together in json.loads(sys.argv[1]):
    jobs = [client.submit_job(entrypoint=e, runtime_env={"working_dir": "."}) for e in together]
    for job in jobs:
        while not (status := client.get_job_status(job)).is_terminal():
            time.sleep(0.3)
        assert status == "SUCCEEDED", client.get_job_logs(job)
"""


@pytest.fixture(scope="module")
def cluster(demo, tmp_path_factory):
    with autoscaling_cluster(tmp_path_factory.mktemp("cluster")) as started:
        yield started


@pytest.fixture(scope="module")
def slides(cohort, tmp_path_factory):
    folder = tmp_path_factory.mktemp("slides")
    for index in range(16):
        shutil.copy(cohort / "few-cells.tif", folder / f"{index}.tif")
    return folder


@contextlib.contextmanager
def counting_workers(cluster):
    counts = []
    ended = threading.Event()

    def count():
        while not ended.wait(1):
            counts.append(cluster.workers())

    thread = threading.Thread(target=count)
    thread.start()
    try:
        yield counts
    finally:
        ended.set()
        thread.join()


def entrypoint(job, out, keys):
    return shlex.join(["python", "-m", f"mucosa.ray_jobs.{job}", f"out={out}", *keys])


def submit(cluster, *groups):
    done = cluster.run("python", "-c", THROUGH_THE_SDK, json.dumps(groups))
    assert done.returncode == 0, done.stderr[-4000:]


def kill_a_worker(cluster, title):
    worker = wait_for(lambda: cluster.processes(title), pause=0.02)[0]
    worker.kill()
    wait_for(lambda: worker not in cluster.processes(title), pause=0.01)


def kill_its_node(cluster, title):
    worker = wait_for(lambda: cluster.processes(title), pause=0.02)[0]
    kill_process_tree(next(parent for parent in worker.parents() if parent.name() == "raylet"))


@pytest.mark.parametrize("name", CLUSTER_FILES)
def test_a_node_runs_nothing_but_ray_from_its_image(name):
    # This fills in Ray's defaults, whose setup commands would install a nightly build.
    config = prepare_config(yaml.safe_load((REPOSITORY / name).read_text()))
    lines = [
        line
        for section in (config, *config["available_node_types"].values())
        for key, value in section.items()
        if key.endswith("_commands")
        for line in value
    ]
    commands = [shlex.split(command) for line in lines for command in re.split("[;&|\n]+", line)]
    assert {" ".join(words[:2]) for words in commands} == {"ulimit -n", "ray stop", "ray start"}
    (head,) = (words for words in commands if "--head" in words)
    assert "--dashboard-host=127.0.0.1" in head


@pytest.mark.parametrize("name", CLUSTER_FILES)
def test_the_cluster_files_are_valid(name):
    text = (REPOSITORY / name).read_text()
    config = prepare_config(yaml.safe_load(text))
    validate_config(config)
    assert "0.0.0.0" not in text
    assert config["docker"]["image"].endswith(f"mucosa:{VERSION}")
    assert "--num-cpus=0" in config["head_start_ray_commands"][-1]
    if config["provider"]["type"] == "aws":
        for kind in config["available_node_types"].values():
            assert kind["node_config"]["SecurityGroupIds"] and not kind.get("min_workers")


def test_kuberay_pins_the_tested_ray():
    spec = yaml.safe_load((REPOSITORY / "deploy/kuberay.yaml").read_text())["spec"]
    assert f"\nray=={spec['rayVersion']}\n" in (REPOSITORY / "constraints.txt").read_text()
    assert {group["minReplicas"] for group in spec["workerGroupSpecs"]} == {0}


def test_a_submitted_search_takes_the_cluster_from_no_workers_and_back(
    cluster, demo, slides, tmp_path
):
    keys = f"data={slides}", f"model={demo / 'hca-train'}", f"out={tmp_path}"
    assert cluster.workers() == 0
    with counting_workers(cluster) as counts:
        done = cluster.run(*SUBMIT, "mucosa.ray_jobs.hca_search", *keys)
    assert done.returncode == 0, done.stdout + done.stderr
    assert (max(counts), summary_of(tmp_path)["workers"]["count"]) == (2, 2)
    assert wait_for(lambda: cluster.workers() == 0, pause=1)


def test_a_wrong_token_submits_nothing(cluster):
    answer = cluster.dashboard.get("/api/jobs/", headers={"authorization": "Bearer wrong"})
    assert answer.status_code in (401, 403)


def test_paths_that_would_vanish_or_that_workers_cannot_see(cluster, cohort, tmp_path):
    data = f"data={cohort / 'few-cells.tif'}"
    done = cluster.run(*SUBMIT, "mucosa.ray_jobs.hca_search", data, "out=results")
    assert done.returncode and "would vanish" in done.stdout
    # Each process has its own folder of this name, as each node has its own disk.
    done = cluster.run("mucosa", "hca", "search", data, "out=/proc/self/cwd/out", cwd=tmp_path)
    assert done.returncode == 2 and "cannot be seen from" in done.stderr


def test_every_other_job_through_the_sdk(cluster, demo, frozen_trunk, tmp_path):
    def data(task):
        return f"data={demo}/cohorts-0/{task}/manifest.csv"

    def model(task):
        return data(task), f"model={demo}/{task}-train"

    def brief(*nets):
        return [f"{net}.{key}" for net in nets for key in ("steps=2", "rounds=1", "crop_px=64")]

    tiny = "backbone=test_resnet", "weights=none", "epochs=1", "strategy=whole_224"
    jobs = {
        "slides_inspect": [data("hca")],
        "hca_train": [*model("hca"), *brief("segmenter", "proposer", "verifier")],
        "hca_evaluate": [*model("hca"), "levels_off=false"],
        "eos_count": model("eos"),
        "eos_evaluate": model("eos"),
        "eoe_tiles": [data("eoe")],
        "eoe_train": [data("eoe"), tiny[0], tiny[3], f"weights={frozen_trunk}", "frozen=true"],
        "eoe_predict": model("eoe"),
        "eoe_evaluate": model("eoe"),
        "eoe_study": [data("eoe"), *tiny[:3], "strategies=[whole_224]", "control=false"],
        "mrna_normalize": [data("mrna")],
        "mrna_train": [data("mrna"), "repeats=0", "trees=10"],
        "mrna_score": model("mrna"),
        "mrna_evaluate": [*model("mrna"), "repeats=0"],
    }
    assert set(JOBS) - set(jobs) == {"demo", "serve", "review_export", "hca_search", "eos_train"}
    entrypoints = {name: entrypoint(name, tmp_path / name, keys) for name, keys in jobs.items()}
    # A training takes all the cores that it finds.
    alone = [[entrypoints.pop(name)] for name in ("hca_train", "eoe_study")]
    submit(cluster, list(entrypoints.values()), *alone)
    for name in ("eos_count/counts.csv", "eoe_predict/predictions.csv"):
        assert (tmp_path / name).read_text() == (demo / name.replace("_", "-")).read_text()


@pytest.mark.parametrize(
    ("command", "pieces", "task", "result"),
    [
        ("hca search", "slides", "ray::run_task", "candidates.parquet"),
        ("eoe tiles", "tiles", "ray::Map(write)", "tiles"),
    ],
)
def test_a_worker_a_node_and_the_driver_die(
    cluster, demo, slides, tmp_path, command, pieces, task, result
):
    keys = {"model": demo / "hca-train"} if command == "hca search" else {"strategy": "patch_224"}
    words = [
        *command.split(),
        f"data={slides}",
        f"out={tmp_path}/out",
        *(f"{k}={v}" for k, v in keys.items()),
    ]

    def finished():
        return len(list(tmp_path.glob(f"out/.work/{pieces}/[!.]*")))

    with running([COMMAND, *words], tmp_path / "log", env=cluster.environment):
        wait_for(finished, pause=0.02)
    assert 0 < finished() < 16
    with running([COMMAND, *words], tmp_path / "log", env=cluster.environment) as driver:
        before = finished()
        wait_for(lambda: finished() > before, pause=0.02)
        kill_a_worker(cluster, task)
        kill_its_node(cluster, task)
        assert driver.wait(900) == 0, (tmp_path / "log").read_text()
    run_job(command, tmp_path / "calm", data=slides, compute="local", **keys)
    pd.testing.assert_frame_equal(
        *(pd.read_parquet(tmp_path / run / result) for run in ("out", "calm"))
    )


def test_a_training_outlives_its_workers_node_and_its_driver(cluster, demo, tmp_path):
    keys = [
        f"data={demo}/cohorts-0/eos/manifest.csv",
        f"model={demo}/eos-train",
        "compute.train_workers=1",
    ]
    keys += ["detector.steps=120", "detector.rounds=6", "detector.crop_px=64", "segmenter.steps=4"]

    submit(cluster, [entrypoint("eos_train", tmp_path / "calm", keys)])
    log = tmp_path / "out.log"
    words = [COMMAND, "eos", "train", f"out={tmp_path}/out", *keys]
    with running(words, log, env=cluster.environment) as driver:
        wait_for(lambda: "detector: round 1" in log.read_text())
        kill_its_node(cluster, "ray::RayTrainWorker")
        wait_for(lambda: "detector: round 3" in log.read_text())
    assert not any(tmp_path.glob("out/**/trained.pt"))
    with running(words, log, env=cluster.environment) as driver:
        assert driver.wait(900) == 0, log.read_text()
    assert log.read_text().count("detector: round 1") == 1
    assert (
        summary_of(tmp_path / "out")["model"]["identity"]
        == summary_of(tmp_path / "calm")["model"]["identity"]
    )


def test_a_deployed_server_grows_and_shrinks_and_needs_a_shared_database(
    cluster, demo, tmp_path, new_postgres_database
):
    config = yaml.safe_load((REPOSITORY / "deploy/serve.yaml").read_text())
    (application,) = config["applications"]
    port = free_port()
    config["http_options"]["port"] = port
    ServerSettings(**application["args"])

    def deploy(**arguments):
        application["args"] = {"out": str(tmp_path / "server"), "hca": {}, "eos": {}, **arguments}
        (tmp_path / "serve.yaml").write_text(yaml.safe_dump(config))
        assert cluster.run("serve", "deploy", tmp_path / "serve.yaml").returncode == 0

    def state():
        return cluster.dashboard.get("/api/serve/applications/").json()["applications"]["mucosa"]

    def replicas():
        return len(state()["deployments"]["eoe"]["replicas"])

    def classify_until(ended):
        token = (tmp_path / "server/admin.token").read_text().strip()
        with httpx.Client(
            headers={"authorization": f"Bearer {token}"}, timeout=180, trust_env=False
        ) as client:
            while not ended.is_set():
                files = {"images": ("a.jpg", (demo / "cohorts-0/eoe/patient-2.jpg").read_bytes())}
                answers.append(
                    client.post(f"http://127.0.0.1:{port}/eoe/predict", files=files).status_code
                )

    eoe = {"model": str(demo / "eoe-train"), "cpus": 1, "most": 2, "idle_s": 2}
    answers = []
    ended = threading.Event()
    deploy(database=new_postgres_database(), eoe=eoe)
    wait_for(lambda: state()["status"] == "RUNNING", pause=1)
    assert replicas() == 0
    clients = [threading.Thread(target=classify_until, args=[ended]) for _ in range(8)]
    for client in clients:
        client.start()
    try:
        wait_for(lambda: answers and replicas() == cluster.workers() == 2, pause=1)
    finally:
        ended.set()
        for client in clients:
            client.join()
    assert set(answers) == {200}
    wait_for(lambda: replicas() == 0, pause=1)

    deploy(eoe=eoe | {"least": 1})
    wait_for(lambda: "SQLite serves one node" in json.dumps(state()), pause=1)
