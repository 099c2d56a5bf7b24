import json
import os
import shutil
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
import shapely
from filelock import FileLock

from mucosa.libs.annotations import read_annotations
from mucosa.libs.cells.labels import distances, read_labels
from mucosa.libs.hca.anatomy import BOWEL, MAIN_LAYERS
from mucosa.libs.hca.pictures import draw_candidates
from mucosa.libs.manifest import read_manifest
from mucosa.libs.slides.discovery import slides_in
from tests.helpers import COMMAND, GLASS, run_job, spoil_tile, tissue, write_tiff


@pytest.fixture
def search(demo, tmp_path):
    def run(data, out=tmp_path / "out", **keys):
        return run_job("hca search", out, **{"data": data, "model": demo / "hca-train", **keys})

    return run


def candidates(out):
    return pd.read_parquet(out / "candidates.parquet")


def test_the_files_of_a_search(demo):
    out = demo / "hca-search"
    cases = pd.read_csv(out / "cases.csv", index_col="specimen")
    assert list(cases)[:5] == ["case", "status", "top3_score", "searched_mm2", "submucosa_mm2"]
    assert set(cases["status"]) == {"ok"}
    assert cases["top3_score"]["no-cells"] < 0.5 < cases["top3_score"]["few-cells"]
    found = candidates(out)
    assert list(found)[:7] == ["case", "specimen", "slide", "x", "y", "score", "layer"]
    assert found.groupby("specimen")["score"].is_monotonic_decreasing.all()
    folder = out / json.loads((out / "summary.json").read_text())["specimens"][0]["folder"]
    names = sorted(path.name for path in folder.iterdir())
    assert (len(names), names[0], names[-1]) == (36, "set01-1.jpg", "set12-3.jpg")
    best = found.query("specimen == 'few-cells'").iloc[0]
    exports = list(out.glob("viewers/few-cells*"))
    assert len(exports) == 2
    for path in exports:
        first = read_annotations(path)[0].geometry.centroid
        assert (first.x, first.y) == pytest.approx((best.x, best.y), abs=0.06)
    assert list(slides_in(out)) == []
    assert cases[["sections", "adequate_sections"]].to_numpy().tolist() == [[1, 1]] * len(cases)


@pytest.mark.parametrize("suffix", ["geojson", "xml"])
def test_viewers_get_the_layer_map(demo, cohort, suffix):
    exported = read_annotations(next(demo.glob(f"hca-search/viewers/few-cells*.{suffix}")))
    assert all(shape.label.endswith(" candidate") for shape in exported)
    annotations = read_annotations(cohort / "few-cells.geojson")
    drawn = {shape.label: shape.geometry for shape in annotations}
    for name in MAIN_LAYERS:
        outlines = [shape.geometry for shape in exported if shape.label == f"{name} candidate"]
        mapped = shapely.union_all(outlines)
        assert (mapped & drawn[name]).area > 0.7 * (mapped | drawn[name]).area


def test_ray_and_threads_give_the_same_result(search, demo, cohort, tmp_path):
    status, summary = search(cohort / "manifest.csv")
    on_ray = json.loads((demo / "hca-search/summary.json").read_text())
    assert (status, summary["workers"]["kind"], on_ray["workers"]["kind"]) == (0, "threads", "ray")
    pd.testing.assert_frame_equal(candidates(tmp_path / "out"), candidates(demo / "hca-search"))


def test_no_bad_input_looks_like_a_negative(search, cohort, tmp_path):
    clean = cohort / "no-cells.tif"
    for how in ("zeroed", "cut short", "holed"):
        spoil_tile(shutil.copy(clean, tmp_path / f"{how}.tif"), 1024, 1024, how)
    (tmp_path / "truncated.tif").write_bytes(clean.read_bytes()[:100_000])
    write_tiff(tmp_path / "no scale.tif", tissue(), None)
    write_tiff(tmp_path / "coarse.tif", tissue(), 8)
    write_tiff(tmp_path / "glowing.tif", tissue() * np.uint8([1, 0, 0]))
    write_tiff(tmp_path / "blank.tif", np.full((600, 600, 3), GLASS, np.uint8))
    causes = {
        **dict.fromkeys(["zeroed", "cut short", "holed"], "damaged tile"),
        "truncated": "truncated",
        "missing": "does not exist",
        "no scale": "mpp=",
        "coarse": "too coarse",
        "glowing": "fluorescence",
        "blank": "blank",
    }
    rows = [(f"{name}.tif", name, "H&E") for name in causes]
    rows += [
        (shutil.copy(clean, tmp_path), "missing", "H&E"),
        (cohort / "few-cells.tif", "good", "HE"),
    ]
    rows += [("ihc.tif", "good", "Calretinin"), ("ihc2.tif", "only ihc", "AChE")]
    pd.DataFrame(rows, columns=["path", "patient", "stain"]).to_csv(tmp_path / "m.csv", index=False)

    status, summary = search(tmp_path / "m.csv")

    results = {result["specimen"]: result for result in summary["specimens"]}
    assert (status, results["good"]["status"], len(summary["left_out"])) == (1, "ok", 2)
    assert results["only ihc"]["status"] == "inadequate"
    for name, cause in causes.items():
        assert results[name]["status"] == ("inadequate" if name == "blank" else "incomplete")
        assert f"{name}.tif" in results[name]["reasons"][0]
        assert cause in results[name]["reasons"][0]
    assert results["truncated"]["top3_score"] is None


def test_a_candidate_that_cannot_be_drawn_is_in_no_set(search, cohort, tmp_path, monkeypatch):
    def draw(file, *arguments):
        if file.path.name == "few-cells.tif":
            raise OSError("the disk went away")
        return draw_candidates(file, *arguments)

    monkeypatch.setattr("mucosa.libs.hca.search.draw_candidates", draw)
    (tmp_path / "m.csv").write_text(f"path,case\n{cohort}/few-cells.tif,a\n{cohort}/no-cells.tif,a")
    _, summary = search(tmp_path / "m.csv")
    images = sorted(candidates(tmp_path / "out").query("image > 0")["image"])
    assert summary["specimens"][0]["status"] == "incomplete"
    assert images == list(range(1, 1 + len(list(tmp_path.glob("out/sets/*/*.jpg"))))) != []


def test_a_killed_search_resumes_with_the_same_result(search, demo, cohort, tmp_path):
    slides = tmp_path / "slides"
    slides.mkdir()
    for index in range(10):
        shutil.copy(cohort / "few-cells.tif", slides / f"{index}.tif")
    out = tmp_path / "out"
    words = [
        COMMAND,
        "hca",
        "search",
        f"data={slides}",
        f"model={demo / 'hca-train'}",
        f"out={out}",
    ]
    with subprocess.Popen(words) as process:
        while process.poll() is None and not any(out.glob(".work/slides/[!.]*")):
            time.sleep(0.01)
        process.kill()
    finished = len(list(out.glob(".work/slides/[!.]*")))
    assert 0 < finished < 10
    assert not (out / "summary.json").exists()

    status, summary = search(slides)

    assert (status, summary["slides_reused"]) == (0, finished)
    search(slides, tmp_path / "undisturbed")
    pd.testing.assert_frame_equal(candidates(out), candidates(tmp_path / "undisturbed"))


def test_other_inputs_neither_reuse_nor_overwrite_old_results(search, cohort, tmp_path):
    slide = shutil.copy(cohort / "few-cells.tif", tmp_path / "a.tif")
    search(slide)
    first = candidates(tmp_path / "out")
    assert search(slide)[1]["slides_reused"] == 1
    assert not (tmp_path / "out/earlier").exists()

    shutil.copy(cohort / "no-cells.tif", slide)
    _, summary = search(slide)

    assert (summary["slides_reused"], summary["specimens"][0]["funnel"]["likely"]) == (0, 0)
    pd.testing.assert_frame_equal(candidates(next(tmp_path.glob("out/earlier/*"))), first)
    assert search(slide, model="starter")[1]["slides_reused"] == 0
    assert search(slide, without="layers")[1]["slides_reused"] == 0


def test_what_failed_is_tried_again(search, cohort, tmp_path):
    """This holds even when nothing about the file shows that it was mended."""
    slide = shutil.copy(cohort / "few-cells.tif", tmp_path / "a.tif")
    spoil_tile(slide, 1024, 1024)
    times = slide.stat().st_atime_ns, slide.stat().st_mtime_ns
    assert search(slide)[0] == 1
    shutil.copyfile(cohort / "few-cells.tif", slide)
    os.utime(slide, ns=times)
    assert search(slide)[0] == 0


def test_an_out_folder_that_is_not_ours_to_write(search, cohort, tmp_path, capsys):
    (tmp_path / "out/.work").mkdir(parents=True)
    with FileLock(tmp_path / "out/.work/lock"):
        assert search(cohort / "few-cells.tif")[0] == 2
    assert "another run" in capsys.readouterr().err
    (tmp_path / "out/cases.csv").write_text("mine")
    assert search(cohort / "few-cells.tif")[0] == 2
    assert (tmp_path / "out/cases.csv").read_text() == "mine"


def test_names_stay_text(search, cohort, tmp_path):
    name = "=../<script>alert(1)</script>"
    (tmp_path / "m.csv").write_text(f"path,patient\n{cohort / 'few-cells.tif'},{name}")
    _, summary = search(tmp_path / "m.csv")
    assert "<script>" not in (tmp_path / "out/report.html").read_text()
    assert f"'{name}" in (tmp_path / "out/cases.csv").read_text()
    assert ".." not in summary["specimens"][0]["folder"]


def test_the_starter_on_real_tissue_as_a_module(real_data, tmp_path):
    """The starter trained on this slide: this checks the shipped weights, not their accuracy."""
    keys = [f"data={real_data / 'bowel/ileum.tif'}", "model=starter", f"out={tmp_path}"]
    subprocess.run([sys.executable, "-m", "mucosa.ray_jobs.hca_search", *keys], check=True)
    labels = read_labels(read_manifest(str(real_data / "bowel/manifest.csv"))[0], None, BOWEL, {})
    first_set = candidates(tmp_path).query("0 < image <= 3")[["x", "y"]].to_numpy() * 0.5
    assert distances(first_set, labels.cells).min() < 15
    assert pd.read_csv(tmp_path / "cases.csv")["status"].tolist() == ["ok"]
