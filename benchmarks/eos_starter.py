"""Trains the eosinophil starter, and tests its recipe on each fragment of the one EoE patient.

Each fold trains without one fragment of eoe.tif, one half of no_eoe.tif and the appendix. The bowel
slides teach only what is not squamous epithelium. The model in eos/starter sees everything.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import shapely
from shapely.geometry.base import BaseGeometry

from benchmarks.bench import Bench
from mucosa.libs.annotations import Shape, geojson_text, read_annotations
from mucosa.libs.cells.labels import covers, read_labels
from mucosa.libs.eos.anatomy import ESOPHAGUS, OTHER, STROMA
from mucosa.libs.eos.counting import count_slide
from mucosa.libs.eos.detection import detect
from mucosa.libs.eos.evaluation import Pair, evaluate
from mucosa.libs.eos.model import EosModel
from mucosa.libs.eos.settings import MATCH_UM, Counting
from mucosa.libs.manifest import ManifestEntry, read_manifest
from mucosa.libs.slides import SlideFile
from mucosa.libs.slides.write import write_slide
from mucosa.ray_jobs.cli import main as mucosa
from mucosa.ray_jobs.runtime.cluster import ray_cluster
from tests.support.stains import RECOLOURINGS, stain_of

# These are in level-0 pixels. The two pieces at the bottom of eoe.tif touch, and count as one.
FRAGMENTS = [
    shapely.box(0, 0, 12e3, 14e3),
    shapely.box(12e3, 0, 24e3, 14e3),
    shapely.box(0, 14e3, 24e3, 26e3),
]
HALVES = [shapely.box(0, 0, 5120, 2640), shapely.box(0, 2640, 5120, 5632)]
BOWEL_LAYERS = {"Mucosa": OTHER, "Muscularis propria": OTHER, "Submucosa": STROMA}
DESCRIPTION = (
    "the esophagus of one adult with EoE and one without (Patoloji Atlası), model-labelled and "
    "checked by no pathologist"
)


def train(data: Path, out: Path, hidden: dict[str, BaseGeometry]) -> EosModel:
    """Trains a model on all the labels but those in the area that is `hidden` for a patient."""
    rows = []
    for entry in slides_of(data).values():
        shapes = read_annotations(entry.annotations) if entry.annotations else []
        if entry.path.parent.name == "bowel":
            shapes = [
                Shape(BOWEL_LAYERS[shape.label], shape.geometry)
                for shape in shapes
                if shape.label in BOWEL_LAYERS
            ]
        unseen = hidden.get(entry.patient, shapely.Polygon())
        shapes = [Shape(shape.label, shape.geometry - unseen) for shape in shapes]
        shapes = [shape for shape in shapes if not shape.geometry.is_empty]
        if shapes:
            path = out / "labels" / f"{entry.patient}.geojson"
            # The labels are written only once, so that a second run resumes.
            if not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(geojson_text(shapes))
            rows.append((entry.path, entry.patient, entry.mpp, path))
    manifest = out / "labels" / "manifest.csv"
    pd.DataFrame(rows, columns=["path", "patient", "mpp", "annotations"]).to_csv(
        manifest, index=False
    )
    if mucosa(["eos", "train", f"data={manifest}", f"out={out}", f"description={DESCRIPTION}"]):
        sys.exit("the training failed")
    return EosModel.load(out)


def slides_of(data: Path) -> dict[str, ManifestEntry]:
    """Returns the rows of the esophagus and bowel slides, by patient."""
    manifests = (
        read_manifest(str(data / part / "manifest.csv")) for part in ("esophagus", "bowel")
    )
    return {
        entry.patient: entry
        for entries in manifests
        for entry in entries
        if entry.path.suffix == ".tif"
    }


def in_the_stain_of(
    entry: ManifestEntry, other: ManifestEntry, method: str, folder: Path
) -> SlideFile:
    """Returns a copy of one slide in the other's stain, which is written on first use."""
    slide = entry.file(None).open()
    path = folder / f"{entry.patient}-{method}.tif"
    if not path.exists():
        stains = [stain_of(Path(str(row.path)), row.mpp) for row in (entry, other)]
        bands = np.array_split(slide.read(slide.bounds(0.5), 0.5), 16)
        write_slide(path, np.vstack([RECOLOURINGS[method](band, *stains) for band in bands]), 0.5)
    return SlideFile(path)


def labels_and_detections(
    entry: ManifestEntry, file: SlideFile, part: BaseGeometry, model: EosModel
) -> Pair:
    """Returns the labels and the model's detections within one part of a slide."""
    labels = read_labels(entry, None, ESOPHAGUS, {})
    found = detect(file, model)
    part_um = shapely.transform(part, lambda xy: xy * labels.file.open().mpp)
    cells = found.cells[covers(part_um, found.points_um)]
    return labels.within(part_um), replace(found, cells=cells)


def report(title: str, pairs: list[Pair]) -> None:
    """Prints the metrics and the peak counts of these parts."""
    result = evaluate(pairs, Counting(), MATCH_UM)
    cells = result.overall
    totals = pd.DataFrame(map(dict, result.areas)).sum(numeric_only=True)
    print(f"{title}: F1 {cells.f1}, precision {cells.precision}, recall {cells.recall}")
    totals = totals.drop(["x", "y", "mm2"])
    print(f"  areas in range: {result.areas_in_range}; totals {totals.to_dict()}")
    peaks = [(call.count.peak_count, call.count.peak_count_with_doubtful) for call in result.calls]
    print(f"  peak counts, without and with doubtful cells: {peaks}", flush=True)


def main(bench: Bench) -> None:
    """Trains the folds and the starter, and prints how each fold does on what it has not seen."""
    data = bench.data
    work = bench.work / "eos"
    slides = slides_of(data)
    parts = {"eoe": FRAGMENTS, "no_eoe": [*HALVES, HALVES[0]]}
    everything = shapely.box(0, 0, 1e6, 1e6)
    with ray_cluster(None):
        models = [
            train(
                data, work / f"fold{n}", {"eoe": fragment, "no_eoe": half, "appendix": everything}
            )
            for n, (fragment, half) in enumerate(zip(parts["eoe"], parts["no_eoe"], strict=True))
        ]
        train(data, work / "starter", {})
    for name, other in (("eoe", "no_eoe"), ("no_eoe", "eoe")):
        entry = slides[name]
        files = {name: entry.file(None)} | {
            f"{other}, by {method}": in_the_stain_of(entry, slides[other], method, work)
            for method in RECOLOURINGS
        }
        for stain, file in files.items():
            pairs = [
                labels_and_detections(entry, file, part, model)
                for part, model in zip(parts[name], models, strict=True)
            ]
            report(f"{name} in the stain of {stain}", pairs)
    for model in models:
        count = count_slide("appendix", detect(slides["appendix"].file(None), model), Counting())
        print(f"appendix: {count.status}, {count.epithelium_mm2} mm² taken for epithelium")
