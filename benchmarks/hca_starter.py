"""Evaluates the ganglion starter on the corpus's test patients, and in other stains."""

import itertools
import tempfile
from pathlib import Path

from benchmarks.bench import Bench, corpus_manifest
from mucosa.libs.cells.labels import read_labels
from mucosa.libs.hca.anatomy import BOWEL
from mucosa.libs.hca.card import SearchMetrics
from mucosa.libs.hca.cascade import search_slide
from mucosa.libs.hca.evaluation.matches import match_candidates
from mucosa.libs.hca.evaluation.metrics import specimen_ranks
from mucosa.libs.hca.model import load_model
from mucosa.libs.manifest import read_manifest
from mucosa.libs.slides import SlideFile
from mucosa.libs.slides.write import write_slide
from tests.support.stains import RECOLOURINGS, stain_of


def main(bench: Bench) -> None:
    """Prints the starter's metrics, and its result for each specimen."""
    manifest = corpus_manifest()
    result = bench.job("hca evaluate", data=manifest).summary["assessment"]
    for figures in result["overall"] + result["variants"]:
        metrics = SearchMetrics(**figures)
        print(metrics.group, *(f"{name} {value};" for name, value in metrics if name != "group"))
    print(*result["specimens"]["slides"], sep="\n")
    for specimen in bench.job("hca search", data=manifest).summary["specimens"]:
        print(*(specimen[key] for key in ("specimen", "status", "submucosa_mm2", "top3_score")))
    in_other_stains(bench.data)


def in_other_stains(data: Path) -> None:
    """Prints the rank of each bowel slide's first true cell in the other slides' stains.

    The starter trained on these patients, so this shows the effect of the stain alone.
    """
    entries = [
        entry
        for entry in read_manifest(str(data / "bowel/manifest.csv"))
        if entry.path.suffix == ".tif"
    ]
    stains = {entry.patient: stain_of(Path(str(entry.path))) for entry in entries}
    stains["eoe"] = stain_of(data / "esophagus/eoe.tif")
    for entry in entries:
        slide = read_labels(entry, None, BOWEL, {})
        reader = slide.file.open()
        pixels = reader.read(reader.bounds())
        for name, method in itertools.product(sorted(set(stains) - {entry.patient}), RECOLOURINGS):
            with tempfile.TemporaryDirectory() as folder:
                shown = RECOLOURINGS[method](pixels, stains[entry.patient], stains[name])
                path = Path(folder, "slide.tif")
                write_slide(path, shown, 0.5)
                findings = search_slide(SlideFile(path), load_model())
            (found,) = specimen_ranks([match_candidates(slide, findings)])
            print(f"In the stain of {name}, by {method}:", found, *findings.survey.problems)
