import shutil

import cv2
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from mucosa.libs.annotations import read_annotations
from mucosa.libs.cells.labels import distances
from mucosa.libs.eos.anatomy import EPITHELIUM
from mucosa.libs.eos.counting import count_slide
from mucosa.libs.eos.detection import detect
from mucosa.libs.eos.model import EosModel
from mucosa.libs.eos.settings import Counting
from mucosa.libs.slides import Box, SlideFile, open_slide
from mucosa.libs.slides.write import write_slide
from tests.helpers import run_job, spoil_tile, summary_of
from tests.support.stains import by_colour_statistics, stain_of


def test_cells_in_the_stroma_are_found_and_not_counted(demo):
    counts = pd.read_csv(demo / "eos-count/counts.csv", index_col="slide")
    cells = pd.read_parquet(demo / "eos-count/cells.parquet").query("sure and slide == 'quiet.tif'")
    assert cells["layer"].value_counts().to_dict() == {"Stroma": 30, EPITHELIUM: 3}
    assert counts["call"][["active.tif", "quiet.tif"]].tolist() == [
        "at or above threshold",
        "below threshold",
    ]
    assert summary_of(demo / "eos-evaluate")["evaluation"]["overall"]["f1"] > 0.97


def test_the_viewers_field_holds_the_counted_cells(demo):
    count = pd.read_csv(demo / "eos-count/counts.csv", index_col="slide").loc["active.tif"]
    *cells, field = read_annotations(next((demo / "eos-count/viewers").glob("active*")))
    counted = [each for each in cells if each.label == "Eosinophil candidate"]
    assert field.geometry.area * 0.5**2 / 1e6 == pytest.approx(0.3, 0.001)
    assert (
        sum(field.geometry.dwithin(each.geometry, 0.2) for each in counted) == count["peak_count"]
    )


def test_no_failure_is_a_count_of_zero(demo, tmp_path):
    quiet = demo / "cohorts-0/eos/quiet.tif"
    slide = open_slide(quiet)
    pixels = slide.read(slide.bounds())
    spoil_tile(shutil.copy(quiet, tmp_path / "torn.tif"), 700, 700)
    write_slide(tmp_path / "blurred.tif", cv2.GaussianBlur(pixels, (0, 0), 6), 0.5)
    write_slide(tmp_path / "stroma.tif", np.tile(pixels[1250:1650], (4, 1, 1)), 0.5)
    write_slide(tmp_path / "glass.tif", np.full_like(pixels, 244), 0.5)
    Image.fromarray(pixels[200:900, 200:900]).save(tmp_path / "small.png")
    # The cartoon's stroma has hardly a nucleus, so by itself it is unlike the training slides too.
    expected = dict.fromkeys(["torn.tif", "blurred.tif", "lost.tif", "stroma.tif"], "incomplete")
    expected |= dict.fromkeys(["glass.tif", "small.png"], "inadequate")
    rows = [f"{name},p,distal" for name in (*expected, quiet)]
    (tmp_path / "m.csv").write_text("\n".join(["path,patient,site", *rows]))
    status, _ = run_job(
        "eos count", tmp_path / "out", data=tmp_path / "m.csv", model=demo / "eos-train", mpp=0.5
    )
    counts = pd.read_csv(tmp_path / "out/counts.csv", index_col="slide").drop(str(quiet))
    (site,) = pd.read_csv(tmp_path / "out/sites.csv").to_dict("records")
    assert (status, counts["status"].to_dict(), site["status"]) == (1, expected, "incomplete")
    assert counts[["peak_count", "call"]].isna().all(axis=None) and np.isnan(site["peak_count"])
    assert "0.00 mm² of sure squamous epithelium" in counts["reasons"]["stroma.tif"]
    assert counts["per_mm2"].notna().tolist() == [False] * 5 + [True]


def test_the_starter_follows_the_cells_when_the_stains_are_swapped(real_data, tmp_path):
    paths = {name: real_data / f"esophagus/{name}.tif" for name in ("eoe", "no_eoe")}
    stains = {name: stain_of(path, 0.25) for name, path in paths.items()}
    boxes, found = {"eoe": Box(5200, 10000, 2400, 2000), "no_eoe": Box(0, 0, 2560, 2816)}, {}
    for name, box in boxes.items():
        pixels = open_slide(paths[name], 0.25).read(box, 0.5)
        for stain in stains:
            write_slide(
                path := tmp_path / f"{name}-{stain}.tif",
                by_colour_statistics(pixels, stains[name], stains[stain]),
                0.5,
            )
            found[name, stain] = detect(SlideFile(path), EosModel.load())
    peaks = {key: count_slide("", each, Counting()).peak_count for key, each in found.items()}
    assert min(peaks["eoe", stain] for stain in stains) > 50
    assert max(peaks["no_eoe", stain] for stain in stains) < 5
    own, swapped = (
        found["eoe", "eoe"].counted(doubtful=False),
        found["eoe", "no_eoe"].counted(doubtful=True),
    )
    assert np.mean(distances(own, swapped) < 4) > 0.85


def test_no_slide_is_passed_over_and_no_visit_is_pooled(real_data, tmp_path):
    fields = {"eoe": Box(9380, 3800, 1400, 1400), "no_eoe": Box(600, 700, 1400, 1400)}
    pixels = {
        name: open_slide(real_data / f"esophagus/{name}.tif", 0.25).read(box, 0.5)
        for name, box in fields.items()
    }
    rows = [
        ("no_eoe", "p", "1", "distal", "H&E"),
        ("eoe", "p", "1", "Distal", "Recut H&E"),
        ("no_eoe", "p", "2", "distal", "NA"),
        ("eoe", "p", "2", "distal", "PAS"),
        ("no_eoe", "q", "1", "distal", "H&E"),
        ("eoe", "q", "1", "distal", "routine"),
        ("eoe", "r", "1", "distal", "PAS"),
    ]
    table = pd.DataFrame(rows, columns=["path", "patient", "visit", "site", "stain"])
    for index, name in enumerate(table["path"]):
        write_slide(tmp_path / f"{index}.tif", pixels[name], 0.5)
    table = table.assign(path=[f"{index}.tif" for index in table.index])
    for name, part in {"all": table, "none": table[-1:]}.items():
        part.to_csv(tmp_path / "m.csv", index=False)
        assert (
            run_job("eos count", tmp_path / name, data=tmp_path / "m.csv", model="starter")[0] == 1
        )
    sites = pd.read_csv(tmp_path / "all/sites.csv", keep_default_na=False)
    assert sites[["visit", "status", "call"]].to_numpy().tolist() == [
        [1, "ok", "at or above threshold"],
        [2, "ok", "below threshold"],
        [1, "incomplete", ""],
        [1, "inadequate", ""],
    ]
    assert sites["left_out"][1] == "3.tif is left out: its stain is PAS"
    assert pd.read_csv(tmp_path / "none/sites.csv")["reasons"].tolist() == ["it has no H&E slide"]


def test_a_slide_that_is_replaced_while_it_is_read_has_no_count(real_data, tmp_path, monkeypatch):
    slide = open_slide(real_data / "esophagus/no_eoe.tif", 0.25)
    write_slide(
        path := tmp_path / "a.tif", pixels := slide.read(Box(600, 700, 1400, 1400), 0.5), 0.5
    )

    def detect_and_replace(*arguments):
        found = detect(*arguments)
        write_slide(path, pixels[::-1], 0.5)
        return found

    monkeypatch.setattr("mucosa.ray_jobs.steps.eos.detect", detect_and_replace)
    (count,) = run_job("eos count", tmp_path / "out", data=path, model="starter")[1]["slides"]
    assert (count["call"], count["reasons"]) == (
        None,
        ["a.tif changed while it was read; run this again"],
    )
