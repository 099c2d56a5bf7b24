"""Measures one round of the feedback loop.

A review of appendix.tif is simulated from its labels. The model is then tested on that patient's
fields, which lie elsewhere in the section.
"""

import shutil

import numpy as np
import pandas as pd
import shapely
from fastapi.testclient import TestClient

from benchmarks.bench import Bench
from benchmarks.unseen import PATIENT, model_without_the_patient
from mucosa.conf.server import ServerSettings
from mucosa.libs.cells.labels import LabelledSlide, distances, read_labels
from mucosa.libs.hca.anatomy import BOWEL, CELL_RADIUS_UM
from mucosa.libs.hca.card import SearchMetrics
from mucosa.libs.manifest import read_manifest
from mucosa.serve.api.routes import make_api
from mucosa.serve.context import ADMIN_TOKEN, ServerContext


def review(context: ServerContext, labels: LabelledSlide, mpp: float) -> None:
    """Simulates an expert who scores the 36 candidates shown, and then marks the slide.

    The expert rejects the false candidates, and marks every labelled cell.
    """
    client = TestClient(make_api(context, {}))
    admin_token = (context.folder / ADMIN_TOKEN).read_text().strip()
    client.headers["authorization"] = f"Bearer {admin_token}"
    token = client.post("/users", json={"name": "simulated", "role": "expert"}).json()["token"]
    client.headers["authorization"] = f"Bearer {token}"
    reading = client.get("/cases/1/reading").json()
    shown = np.array([(candidate["x"], candidate["y"]) for candidate in reading["shown"]])
    for number, candidates in enumerate(shown.reshape(-1, 3, 2), 1):
        score = 5 if distances(candidates * mpp, labels.cells).min() < CELL_RADIUS_UM else 1
        client.post("/cases/1/scores", json={"set_number": number, "score": score, "seconds": 0})
    client.post("/cases/1/conclusion", json={"seconds": 0}).raise_for_status()
    false_alarms = shown[labels.is_false_alarm(shown * mpp, CELL_RADIUS_UM)]
    marks = [{"kind": "cell", "x": x, "y": y} for x, y in labels.cells / mpp]
    marks += [{"kind": "no cell", "x": x, "y": y} for x, y in false_alarms]
    # A view of 500 µm is complete if it lies in marked tissue, and holds no uncertain cell.
    for x, y in np.ndindex(*(np.array(labels.marked.bounds[2:]) // 500).astype(int)):
        view = shapely.box(500 * x, 500 * y, 500 * (x + 1), 500 * (y + 1))
        if view.within(labels.marked) and not view.intersects(shapely.MultiPoint(labels.uncertain)):
            sides = dict(
                zip(("x", "y", "width", "height"), 500 * np.array([x, y, 1, 1]) / mpp, strict=True)
            )
            marks.append({"kind": "complete area", **sides})
    for mark in marks:
        client.post("/cases/1/marks", json={"slide": 0, **mark}).raise_for_status()
    print("Marks:", pd.DataFrame(marks)["kind"].value_counts().to_dict())


def main(bench: Bench) -> None:
    """Searches, reviews and retrains, and prints the metrics from before and after."""
    before = model_without_the_patient(bench)
    work = bench.work / "feedback"
    shutil.rmtree(work, ignore_errors=True)
    work.mkdir()
    manifest = bench.data / "bowel/manifest.csv"
    table = pd.read_csv(manifest)
    for column in ("path", "annotations"):
        table[column] = f"{manifest.parent}/" + table[column]
    own = table["patient"] == PATIENT
    is_slide = table["path"].str.endswith(".tif")
    for name, rows in {"others": ~own, "reviewed": own & is_slide, "rest": own & ~is_slide}.items():
        table[rows].to_csv(work / f"{name}.csv", index=False)

    bench.job("hca search", data=work / "reviewed.csv", model=before, out=work / "search")
    context = ServerContext.prepare(
        ServerSettings(out=str(work / "server"), runs=(str(work / "search"),))
    )
    (entry,) = read_manifest(str(work / "reviewed.csv"))
    review(context, read_labels(entry, None, BOWEL, {}), entry.file(None).open().mpp)
    bench.job("review export", data=context.folder, also=work / "others.csv", out=work / "marks")
    steps = {"proposer.steps": 500, "verifier.steps": 500, "segmenter.steps": 100}
    bench.job(
        "hca train", data=work / "marks/manifest.csv", model=before, out=work / "after", **steps
    )
    keys = {"model": work / "after", "before": before, "levels_off": False, "out": work / "test"}
    result = bench.job("hca evaluate", data=work / "rest.csv", **keys).summary["assessment"]
    for name, (figures,) in {"Before": result["variants"], "After": result["overall"]}.items():
        metrics = SearchMetrics(**figures)
        print(
            f"{name}: sensitivity {metrics.sensitivity}, specificity {metrics.specificity}, "
            f"at 2 false alarms per mm² {metrics.sensitivity_at_2_per_mm2}, "
            f"AP {metrics.average_precision}"
        )
