"""One round of the feedback loop. A review of appendix.tif is simulated from its labels, and the
model is then tested on that patient's fields, which lie elsewhere in the section."""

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
from mucosa.libs.manifest import read_entries
from mucosa.serve.api.routes import make_api
from mucosa.serve.context import ADMIN_TOKEN, ServerContext


def review(site: ServerContext, labels: LabelledSlide, mpp: float) -> None:
    """Rejects the false ones of the 36 candidates shown, and marks every labelled cell."""
    client = TestClient(make_api(site, {}))
    client.headers["authorization"] = f"Bearer {(site.folder / ADMIN_TOKEN).read_text().strip()}"
    token = client.post("/users", json={"name": "simulated", "role": "expert"}).json()["token"]
    client.headers["authorization"] = f"Bearer {token}"
    shown = np.array(
        [(each["x"], each["y"]) for each in client.get("/cases/1/reading").json()["shown"]]
    )
    for number, three in enumerate(shown.reshape(-1, 3, 2), 1):
        score = 5 if distances(three * mpp, labels.cells).min() < CELL_RADIUS_UM else 1
        client.post("/cases/1/scores", json={"set_number": number, "score": score, "seconds": 0})
    client.post("/cases/1/conclusion", json={"seconds": 0}).raise_for_status()
    false = shown[labels.is_false_alarm(shown * mpp, CELL_RADIUS_UM)]
    marks = [{"kind": "cell", "x": x, "y": y} for x, y in labels.cells / mpp]
    marks += [{"kind": "no cell", "x": x, "y": y} for x, y in false]
    # The views of 500 µm that lie in marked tissue, and hold no cell that the labels leave open.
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
    before, work = model_without_the_patient(bench), bench.work / "feedback"
    shutil.rmtree(work, ignore_errors=True)
    work.mkdir()
    table = pd.read_csv(manifest := bench.data / "bowel/manifest.csv")
    for column in ("path", "annotations"):
        table[column] = f"{manifest.parent}/" + table[column]
    own, is_slide = table["patient"] == PATIENT, table["path"].str.endswith(".tif")
    for name, rows in {"others": ~own, "reviewed": own & is_slide, "rest": own & ~is_slide}.items():
        table[rows].to_csv(work / f"{name}.csv", index=False)

    bench.job("hca search", data=work / "reviewed.csv", model=before, out=work / "search")
    site = ServerContext.prepare(
        ServerSettings(out=str(work / "server"), runs=(str(work / "search"),))
    )
    (entry,) = read_entries(str(work / "reviewed.csv"))
    review(site, read_labels(entry, None, BOWEL, {}), entry.file(None).open().mpp)
    bench.job("review export", data=site.folder, also=work / "others.csv", out=work / "marks")
    steps = {"proposer.steps": 500, "verifier.steps": 500, "segmenter.steps": 100}
    bench.job(
        "hca train", data=work / "marks/manifest.csv", model=before, out=work / "after", **steps
    )
    keys = {"model": work / "after", "before": before, "levels_off": False, "out": work / "test"}
    result = bench.job("hca evaluate", data=work / "rest.csv", **keys).summary["assessment"]
    for name, (figures,) in {"Before": result["variants"], "After": result["overall"]}.items():
        each = SearchMetrics(**figures)
        print(
            f"{name}: sensitivity {each.sensitivity}, specificity {each.specificity}, at 2 false "
            f"alarms per mm² {each.sensitivity_at_2_per_mm2}, AP {each.average_precision}"
        )
