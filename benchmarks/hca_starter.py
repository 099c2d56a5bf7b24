"""Trains the ganglion starter, and searches each patient's slide with the fold that never saw it:
as it is, recoloured, and with no target."""

import itertools
import tempfile
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import shapely

from benchmarks.bench import Bench
from benchmarks.stains import RECOLOURINGS, stain_of
from mucosa.libs.arrays import Rgb
from mucosa.libs.cells.labels import LabelledSlide, covers, distances, read_labels
from mucosa.libs.hca.anatomy import BOWEL
from mucosa.libs.hca.card import Figures
from mucosa.libs.hca.cascade import search_slide
from mucosa.libs.hca.evaluation import SpecimenRank, specimen_ranks
from mucosa.libs.hca.model import Model, fold_folder, load_model
from mucosa.libs.hca.verdicts import check
from mucosa.libs.manifest import read_entries
from mucosa.libs.slides import SlideFile
from mucosa.libs.slides.write import write_slide

TARGET_FREE_UM = 150
DESCRIPTION = (
    "model-labelled bowel wall of three adults (Patoloji Atlası), whose labels no pathologist "
    "has checked"
)


def target_free(pixels: Rgb, slide: LabelledSlide) -> Rgb:
    """Glass wherever tissue is unmarked, or near a sure or an uncertain cell."""
    centres = slide.tissue.centres()
    clear = distances(centres, np.vstack([slide.cells, slide.uncertain])) > TARGET_FREE_UM
    kept = covers(slide.marked, centres) & clear
    kept = cv2.resize(kept.view(np.uint8), pixels.shape[1::-1], interpolation=cv2.INTER_NEAREST)
    return cv2.copyTo(pixels, kept, np.full_like(pixels, 243))


def search(pixels: Rgb, slide: LabelledSlide, model: Model) -> tuple[SpecimenRank, list[str]]:
    with tempfile.TemporaryDirectory() as folder:
        write_slide(path := Path(folder, "slide.tif"), pixels, 0.5)
        findings = search_slide(SlideFile(path), model)
    return next(specimen_ranks([check(slide, findings)])), findings.survey.problems


def main(bench: Bench) -> None:
    data, bundle = bench.data, bench.work / "leave-one-out"
    keys = {"data": data / "bowel/manifest.csv", "description": DESCRIPTION}
    bench.job("hca train", out=bundle, leave_one_out=True, **keys)
    result = bench.job("hca evaluate", data=keys["data"], model=bundle).summary["assessment"]
    for each in (Figures(**figures) for figures in result["overall"] + result["variants"]):
        print(each.group, *(f"{name} {value};" for name, value in each if name != "group"))
    entries = [
        each
        for each in read_entries(str(data / "bowel/manifest.csv"))
        if each.path.suffix == ".tif"
    ]
    stains = {each.patient: stain_of(Path(str(each.path))) for each in entries}
    stains["eoe"] = stain_of(data / "esophagus/eoe.tif")
    for entry in entries:
        slide, model = (
            read_labels(entry, None, BOWEL, {}),
            load_model(fold_folder(bundle, entry.patient)),
        )
        reader = slide.file.open()
        pixels = reader.read(reader.bounds())
        print(f"{entry.patient}:", *search(pixels, slide, model))
        for name, way in itertools.product(sorted(set(stains) - {entry.patient}), RECOLOURINGS):
            shown = RECOLOURINGS[way](pixels, stains[entry.patient], stains[name])
            found, problems = search(shown, slide, model)
            ranked = f"first cell at {found.first_true_rank}, top three {found.top3_score:.2f}"
            print(f"  in the stain of {name}, by {way}: {ranked}", *problems)
        found, _ = search(
            target_free(pixels, slide), replace(slide, marked=shapely.Polygon()), model
        )
        print(f"{entry.patient} without targets: top three {found.top3_score:.2f}", flush=True)
