import shutil

import cv2
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from benchmarks.stains import by_colour_statistics, stain_of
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
    expected = dict.fromkeys(["torn.tif", "blurred.tif", "lost.tif"], "incomplete")
    expected |= dict.fromkeys(["stroma.tif", "glass.tif", "small.png"], "inadequate")
    rows = [f"{name},p,distal" for name in (*expected, quiet)]
    (tmp_path / "m.csv").write_text("\n".join(["path,patient,site", *rows]))
    status, _ = run_job(
        "eos count", tmp_path / "out", data=tmp_path / "m.csv", model=demo / "eos-train", mpp=0.5
    )
    counts = pd.read_csv(tmp_path / "out/counts.csv", index_col="slide").drop(str(quiet))
    (site,) = pd.read_csv(tmp_path / "out/sites.csv").to_dict("records")
    assert (status, counts["status"].to_dict(), site["status"]) == (1, expected, "incomplete")
    assert counts[["peak_count", "call"]].isna().all(axis=None) and np.isnan(site["peak_count"])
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
