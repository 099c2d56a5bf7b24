"""Times each model through the library, its command and HTTP.

Nothing was tuned on these inputs.
"""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pandas as pd

from benchmarks.bench import Bench
from benchmarks.ceiling import beside_its_ceiling, seconds
from benchmarks.predict import resnet50
from benchmarks.serving import fresh_server
from mucosa.libs.eoe.model import Classifier
from mucosa.libs.eoe.scoring import score_image
from mucosa.libs.eos.counting import count_slide
from mucosa.libs.eos.detection import detect
from mucosa.libs.eos.model import EosModel
from mucosa.libs.eos.settings import Counting
from mucosa.libs.hca.cascade import search_slide
from mucosa.libs.hca.model import load_model
from mucosa.libs.mrna.model import ScoreModel
from mucosa.libs.mrna.scoring import score_source
from mucosa.libs.mrna.sources import read_source
from mucosa.libs.slides import open_slide
from tests.support.servers import Server, wait_for


def main(bench: Bench) -> None:
    """Prints the three times for each model, on a small and on a large input."""
    classifier = resnet50(bench)
    mrna_model = bench.work / "cjd"
    lanes = bench.data / "nanostring/cjd/manifest.csv"
    bench.job("mrna train", data=lanes, out=mrna_model, positive="CJD", repeats=0)
    hca = load_model()
    eos = EosModel.load()
    scorer = Classifier.load(classifier).scorer()
    calls: dict[str, Callable[[Path], object]] = {
        "hca search": lambda slide: search_slide(open_slide(slide).file, hca),
        "eos count": lambda slide: count_slide("", detect(open_slide(slide).file, eos), Counting()),
        "eoe predict": lambda slide: score_image(open_slide(slide).file, scorer),
    }
    keys = {
        "eoe.model": classifier,
        "mrna.model": mrna_model,
        "roots": f"[{bench.data},{bench.work}]",
    }
    for command, call in calls.items():
        task = command.split()[0]
        # This classifier knows no scale, and would cut four times the patches at 40×.
        large = bench.slide(1, 1, "tiles-240") if task == "eoe" else bench.slide(2, 1, "40x")
        small = bench.data / "formats/CMU-1-Small-Region.svs"
        for slide in (small, large):
            bench.peer("wsinfer", slide)
            print(f"{command}, {slide.name}")
            print(f"  library: {beside_its_ceiling(partial(call, slide))[1]}")
            model = classifier if task == "eoe" else "starter"
            print(f"  command: {bench.job(command, data=slide, model=model)}")
        with fresh_server(bench, **keys) as server:
            cold_s = time_job(server, task, small)
            # Every replica has started by the end of this job.
            time_job(server, task, large)
            small_s = time_job(server, task, small)
            large_s = time_job(server, task, large)
        print(f"  HTTP: {small_s:.2f} s ({cold_s:.1f} s from cold) and {large_s:.2f} s")
    with fresh_server(bench, **keys) as server:
        for count in (2, None):
            time_mrna_score(bench, server, mrna_model, pd.read_csv(lanes)[:count], lanes.parent)


def time_job(server: Server, task: str, slide: Path) -> float:
    """Submits a slide to the server, and returns the seconds until its job is done."""
    request = {"task": task, "slides": [{"path": str(slide)}]}
    started = time.perf_counter()
    job = f"/jobs/{server.admin.post('/jobs', json=request).raise_for_status().json()['id']}"
    wait_for(lambda: server.admin.get(job).json()["state"] == "done")
    return time.perf_counter() - started


def time_mrna_score(
    bench: Bench, server: Server, bundle: Path, rows: pd.DataFrame, folder: Path
) -> None:
    """Prints how long these lanes take to score through each of the three interfaces."""

    def in_the_library() -> None:
        score_source(model, read_source(str(manifest)))

    def over_http() -> None:
        server.admin.post("/mrna/score", files=files).raise_for_status()

    model = ScoreModel.load(bundle)
    manifest = bench.work / "cjd.csv"
    rows.assign(path=f"{folder}/" + rows["path"]).to_csv(manifest, index=False)
    files = [("lanes", (name, (folder / name).read_bytes())) for name in rows["path"]]
    files.append(("manifest", (manifest.name, manifest.read_bytes())))
    library = min(seconds(in_the_library) for _ in range(3))
    http = min(seconds(over_http) for _ in range(3))
    print(f"mrna score, {len(rows)} lanes: library {library:.3f} s, HTTP {http:.3f} s")
    print(f"  command: {bench.job('mrna score', data=manifest, model=bundle)}")
