"""Plants one ganglion of an unseen patient in a case of that patient's target-free tissue."""

import cv2
import numpy as np
import pandas as pd

from benchmarks.bench import Bench
from benchmarks.unseen import PATIENT, model_without_the_patient
from mucosa.libs.arrays import Rgb
from mucosa.libs.cells.labels import LabelledSlide, covers, distances, read_labels
from mucosa.libs.cells.peaks import distinct
from mucosa.libs.hca.anatomy import BOWEL, CELL_RADIUS_UM, MUSCULARIS, SUBMUCOSA
from mucosa.libs.manifest import read_manifest
from mucosa.libs.slides import Box
from mucosa.libs.slides.write import write_slide

MPP = 0.5
TRIALS = 20
SLIDES = 8
GRAFT_PX = 240
TARGET_FREE_UM = 150


def target_free(pixels: Rgb, slide: LabelledSlide) -> Rgb:
    """Returns the pixels with glass over unmarked tissue, and near any sure or uncertain cell."""
    centres = slide.tissue.centres()
    clear = distances(centres, np.vstack([slide.cells, slide.uncertain])) > TARGET_FREE_UM
    kept = covers(slide.marked, centres) & clear
    kept = cv2.resize(kept.view(np.uint8), pixels.shape[1::-1], interpolation=cv2.INTER_NEAREST)
    return cv2.copyTo(pixels, kept, np.full_like(pixels, 243))


def main(bench: Bench) -> None:
    """Prints the rank of each planted ganglion, and how many of them a reader is shown."""
    model = model_without_the_patient(bench)
    rng = np.random.default_rng(0)
    entries = read_manifest(str(bench.data / "bowel/manifest.csv"))
    host, *fields = (
        read_labels(entry, None, BOWEL, {}) for entry in entries if entry.patient == PATIENT
    )
    reader = host.file.open()
    work = bench.work / "planted"
    empty = target_free(reader.read(reader.bounds()), host)
    # The slides are the eight ways to turn and mirror it. Slide 0 gets the graft, below.
    for number in range(1, SLIDES):
        path = work / f"{number}.tif"
        if not path.exists():
            write_slide(path, np.rot90(empty[::-1] if number > 3 else empty, number).copy(), MPP)
    rows = (f"{number}.tif,case" for number in range(SLIDES))
    (work / "case.csv").write_text("\n".join(["path,patient", *rows]))

    beds = host.tissue_points_um(
        (host.layers[SUBMUCOSA] | host.layers[MUSCULARIS]) & host.marked.buffer(-100)
    )
    beds = beds[distances(beds, np.vstack([host.cells, host.uncertain])) > 250]
    donors = [
        (slide, cell)
        for slide in (host, *fields)
        for cell in slide.cells[distinct(slide.cells, 120)]
    ]
    apart = np.hypot(*(np.indices((GRAFT_PX, GRAFT_PX)) - GRAFT_PX / 2))
    weight = ((GRAFT_PX / 2 - apart) / 30).clip(0, 1).astype(np.float32)
    ranks = []
    shown = 0
    for index in rng.permutation(len(donors))[:TRIALS]:
        donor, cell = donors[index]
        bed = rng.choice(beds)
        pixels = empty.copy()
        graft = donor.file.open().read(Box.around(*cell / MPP, GRAFT_PX))
        place = Box.around(*bed / MPP, GRAFT_PX).within(reader.bounds())
        pixels[place] = cv2.blendLinear(graft, pixels[place], weight, 1 - weight)
        write_slide(work / "0.tif", pixels, MPP)
        timed = bench.job("hca search", data=work / "case.csv", model=model, out=work / "out")
        found = pd.read_parquet(work / "out/candidates.parquet")
        cells = donor.cells[np.hypot(*(donor.cells - cell).T) < GRAFT_PX * MPP / 2] - cell + bed
        near = distances(found[["x", "y"]].to_numpy() * MPP, cells) < CELL_RADIUS_UM
        hits = found[near & (found["slide"] == "0.tif")]
        ranks.append(int(hits.index[0]) + 1 if len(hits) else None)
        if hits["image"].any():
            shown += 1
    print(f"Among {timed.summary['specimens'][0]['searched_mm2']:.0f} mm² searched:")
    print(f"ranks {ranks}; in the sets: {shown}")
