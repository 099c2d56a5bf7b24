"""Tests a real `mucosa serve`, and compares its answers with those of the commands."""

import io
import re
import subprocess
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from mucosa.serve.replica import run_together
from tests.helpers import run_job, summary_of
from tests.services import BIN
from tests.support.servers import descendants, wait_for


def files(field, *paths):
    return [(field, (path.name, path.read_bytes())) for path in paths]


def lanes_of(demo, patient):
    sites = "distal", "proximal"
    paths = (demo / f"cohorts-0/mrna/{patient}_{site}.RCC" for site in sites)
    return files("lanes", *paths), {"sites": sites, "patient": patient}


def zipped(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members:
            archive.writestr(name, data)
    return [("lanes", ("run.zip", content.getvalue()))]


def submit(server, task, *paths, **keys):
    request = {"task": task, "slides": [{"path": str(path)} for path in paths], **keys}
    return f"/jobs/{server.admin.post('/jobs', json=request).raise_for_status().json()['id']}"


def finished(server, job):
    def ended():
        answer = server.admin.get(job).json()
        return None if answer["state"] in ("queued", "running") else answer

    return wait_for(ended, pause=0.3)


def many_slides(server, cohort, count):
    content = (cohort / "few-cells.tif").read_bytes()
    return [
        server.admin.put("/uploads/a.tif", content=content).json()["path"] for _ in range(count)
    ]


def test_calls_of_a_net_are_batched_by_size():
    def net(pixels):
        passes.append(len(pixels))
        return pixels.sum((1, 2, 3))

    passes = []
    batches = [np.ones((2, 4, 4, 3)), np.ones((1, 2, 2, 3)), 2 * np.ones((3, 4, 4, 3))]
    results = run_together([(net, batch) for batch in batches])
    assert passes == [5, 1]
    assert [result.tolist() for result in results] == [[48] * 2, [12], [96] * 3]


def test_photographs_get_the_commands_numbers(server, demo):
    photographs = [demo / f"cohorts-0/eoe/patient-{n}.jpg" for n in (1, 2)]
    cut = ("images", ("cut.jpg", photographs[0].read_bytes()[:50_000]))
    answer = server.admin.post("/eoe/predict", files=[*files("images", *photographs), cut]).json()
    expected = summary_of(demo / "eoe-predict")
    assert answer["predictions"][:2] == expected["predictions"][:2]
    assert (answer["predictions"][2]["status"], answer["predictions"][2]["label"]) == (
        "incomplete",
        None,
    )
    assert answer["model"]["identity"] == expected["model"]["identity"]

    answer = server.admin.post(
        "/eos/count", files=files("images", demo / "cohorts-0/eos/active.tif")
    ).json()
    assert answer["slides"] == [answer["peak"]] == summary_of(demo / "eos-count")["slides"][1:2]


def test_a_lane_unlike_the_cohort_gets_no_call_over_http_either(server, demo):
    lanes, form = lanes_of(demo, summary_of(demo / "mrna-score")["scores"][0]["patient"])
    at_background = [
        (field, (name, re.sub(rb"(Endogenous,.*,)\d+", rb"\g<1>8", content)))
        for field, (name, content) in lanes
    ]
    (score,) = server.admin.post("/mrna/score", files=at_background, data=form).json()["scores"]
    assert (score["status"], score["call"]) == ("inadequate", None)
    assert "unlike the training cohort" in score["reasons"][0]


def test_lanes_get_the_commands_scores_alone_and_in_a_crowd(server, demo):
    def score(expected):
        lanes, form = lanes_of(demo, expected["patient"])
        return server.admin.post(
            "/mrna/score", files=lanes, data=form | {"visit": "before"}
        ).json()["scores"]

    every = summary_of(demo / "mrna-score")["scores"]
    before = [sample for sample in every if sample["visit"] == "before"] * 6
    with ThreadPoolExecutor(30) as threads:
        assert list(threads.map(score, before)) == [[sample] for sample in before]
    manifest = demo / "cohorts-0/mrna/therapy.csv"
    archive = zipped(
        (name, manifest.with_name(name).read_bytes()) for name in pd.read_csv(manifest)["path"]
    )
    assert (
        server.admin.post("/mrna/score", files=archive + files("manifest", manifest)).json()[
            "scores"
        ]
        == every
    )


def test_the_work_up_says_what_disagrees_and_what_failed(server, demo):
    def work_up(patient, **more):
        lanes, form = lanes_of(demo, patient)
        images = files("images", demo / "cohorts-0/eoe/patient-2.jpg")
        return server.admin.post("/eoe/workup", files=lanes + images, data=form | more).json()

    answer = work_up("test-Control-1")
    assert answer["findings"] == {
        "image classifier": "EoE",
        "eosinophil count": "no result",
        "mRNA score": "not EoE",
    }
    assert answer["agree"] is False and "They disagree" in answer["remarks"][0]
    assert "no pixel size" in answer["remarks"][1]
    assert answer["mrna"]["scores"][0]["marker"] is None
    answer = work_up("test-EoE-2")
    assert answer["agree"] and answer["mrna"]["scores"][0]["marker"]["high"]


def test_limits_give_a_refusal(server):
    huge = io.BytesIO()
    Image.new("1", (9000, 9000)).convert("P").save(huge, "PNG")
    refusals = [
        ("/eoe/predict", [("images", ("a.png", huge.getvalue()))], "megapixels"),
        ("/eoe/predict", [("images", ("a.jpg", b"%!PS-Adobe"))], "no JPEG"),
        ("/mrna/score", zipped((f"{n}.RCC", "") for n in range(201)), "1 to 200"),
    ]
    for path, sent, cause in refusals:
        answer = server.admin.post(path, files=sent)
        assert answer.status_code == 422 and cause in answer.text
    bomb = [
        *zipped([("a.RCC", bytes(50 << 20))]),
        ("manifest", ("m.csv", "path,site\na.RCC,distal")),
    ]
    (score,) = server.admin.post("/mrna/score", files=bomb).json()["scores"]
    assert score["call"] is None and "over 2 MB" in score["reasons"][0]
    assert server.admin.post("/jobs", content=bytes(2 << 20)).status_code == 413
    endless = (b"II*\0" + bytes(1 << 20) for _ in range(21))
    assert server.admin.put("/uploads/a.tif", content=endless).status_code == 413


@pytest.mark.parametrize(
    ("task", "command", "path", "table"),
    [
        ("hca", "hca search", "hca/few-cells.tif", "cases.csv"),
        ("eos", "eos count", "eos/active.tif", "counts.csv"),
        ("eoe", "eoe predict", "eoe/patient-2.jpg", "predictions.csv"),
    ],
)
def test_a_job_gives_the_commands_files(server, demo, tmp_path, task, command, path, table):
    job = submit(server, task, f"cohorts-0/{path}")
    (tmp_path / "m.csv").write_text(f"path\n{demo.resolve()}/cohorts-0/{path}")
    run_job(command, tmp_path / "out", data=tmp_path / "m.csv", model=demo / f"{task}-train")
    answer = finished(server, job)
    assert answer["state"] == "done", answer["error"]
    assert len(answer["cases"]) == (0 if task == "eoe" else 1)
    assert answer["summary"]["workers"]["kind"] == "serve" and answer["progress"]["parts"]
    assert server.admin.get(f"{job}/{table}").text == (tmp_path / "out" / table).read_text()


def test_a_job_can_be_cancelled(server, cohort):
    job = submit(server, "hca", *many_slides(server, cohort, 12))
    wait_for(lambda: server.admin.get(job).json()["progress"])
    assert server.admin.delete(job).json()["state"] == "cancelled"
    assert finished(server, submit(server, "hca", cohort / "few-cells.tif"))["state"] == "done"
    assert server.admin.get(job).json()["state"] == "cancelled"
    assert server.admin.get(f"{job}/cases.csv").status_code == 404
    assert 'mucosa_jobs{state="cancelled"} 1.0' in server.admin.get("/metrics").text


def test_overload_and_killed_replicas_give_no_500(server, demo, cohort):
    def classify(copies):
        return server.admin.post("/eoe/predict", files=image * copies).status_code

    image = files("images", demo / "cohorts-0/eoe/patient-2.jpg")
    job = submit(server, "hca", *many_slides(server, cohort, 12))
    wait_for(lambda: server.admin.get(job).json()["progress"].get("done"))
    with ThreadPoolExecutor(8) as threads:
        answers = [threads.submit(classify, 1) for _ in range(40)]
        answers[0].result()
        for name in ("eoe", "hca", "jobs"):
            descendants(server.process, f"ServeReplica:mucosa:{name}")[0].kill()
    assert {answer.result() for answer in answers} == {200}
    specimens = finished(server, job)["summary"]["specimens"]
    assert [specimen["status"] for specimen in specimens] == ["ok"] * 12
    with ThreadPoolExecutor(64) as threads:
        assert set(threads.map(classify, [6] * 64)) == {200, 503}


def test_schemathesis_finds_no_server_error(server, tmp_path):
    words = [f"{server.url}/openapi.json", "--header", f"authorization: Bearer {server.token}"]
    words += [
        "--checks=not_a_server_error",
        "--max-examples=15",
        "--seed=1",
        "--request-timeout=60",
    ]
    words += ["--phases=coverage,fuzzing", "--suppress-health-check=all"]
    as_expert = [*words, "--include-path-regex=^/cases"]
    as_expert[2] = f"authorization: Bearer {server.new_token('fuzzer', 'expert')}"
    # The admin comes last, since it revokes users.
    for arguments in (as_expert, words):
        done = subprocess.run(
            [BIN / "schemathesis", "run", *arguments], cwd=tmp_path, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout[-6000:]


def test_a_killed_server_loses_no_job_and_no_score(server, cohort):
    token = server.new_token("survivor", "reader")
    done = submit(server, "hca", cohort / "few-cells.tif")
    result = finished(server, done)
    job = submit(server, "hca", *many_slides(server, cohort, 12))
    wait_for(lambda: server.admin.get(job).json()["progress"].get("done"))
    server.client(token).post("/cases/1/scores", json={"set_number": 2, "score": 4, "seconds": 1})

    server.__exit__()
    server.__enter__()

    assert server.client(token).get("/cases/1/reading").json()["scores"][:2] == [None, 4]
    assert server.admin.get(done).json() == result
    answer = finished(server, job)
    assert (answer["state"], len(answer["cases"])) == ("done", 12)
    assert answer["summary"]["slides_reused"]
