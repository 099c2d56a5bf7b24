"""The ganglion starter on the corpus's test patients, and on bowel wall in other stains."""

import itertools
import tempfile
from pathlib import Path

from benchmarks.bench import Bench, corpus_manifest
from benchmarks.stains import RECOLOURINGS, stain_of
from mucosa.libs.cells.labels import read_labels
from mucosa.libs.hca.anatomy import BOWEL
from mucosa.libs.hca.card import SearchMetrics
from mucosa.libs.hca.cascade import search_slide
from mucosa.libs.hca.evaluation.matches import match_candidates
from mucosa.libs.hca.evaluation.metrics import specimen_ranks
from mucosa.libs.hca.model import load_model
from mucosa.libs.manifest import read_entries
from mucosa.libs.slides import SlideFile
from mucosa.libs.slides.write import write_slide


def main(bench: Bench) -> None:
    manifest = corpus_manifest()
    result = bench.job("hca evaluate", data=manifest).summary["assessment"]
    for each in (SearchMetrics(**figures) for figures in result["overall"] + result["variants"]):
        print(each.group, *(f"{name} {value};" for name, value in each if name != "group"))
    print(*result["specimens"]["slides"], sep="\n")
    for each in bench.job("hca search", data=manifest).summary["specimens"]:
        print(*(each[key] for key in ("specimen", "status", "submucosa_mm2", "top3_score")))
    in_other_stains(bench.data)


def in_other_stains(data: Path) -> None:
    """The starter trained on these patients, so this shows the effect of the stain alone."""
    entries = [
        each
        for each in read_entries(str(data / "bowel/manifest.csv"))
        if each.path.suffix == ".tif"
    ]
    stains = {each.patient: stain_of(Path(str(each.path))) for each in entries}
    stains["eoe"] = stain_of(data / "esophagus/eoe.tif")
    for entry in entries:
        slide = read_labels(entry, None, BOWEL, {})
        reader = slide.file.open()
        pixels = reader.read(reader.bounds())
        for name, way in itertools.product(sorted(set(stains) - {entry.patient}), RECOLOURINGS):
            with tempfile.TemporaryDirectory() as folder:
                shown = RECOLOURINGS[way](pixels, stains[entry.patient], stains[name])
                write_slide(path := Path(folder, "slide.tif"), shown, 0.5)
                findings = search_slide(SlideFile(path), load_model())
            (found,) = specimen_ranks([match_candidates(slide, findings)])
            print(f"In the stain of {name}, by {way}:", found, *findings.survey.problems)
