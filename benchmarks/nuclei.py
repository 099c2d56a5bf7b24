"""Tests the eosinophil detector's recipe on BRCA-M2C, whose nuclei pathologists marked."""

import pandas as pd

from benchmarks.bench import Bench
from mucosa.libs.eos.model import DetectionMetrics

AS_ONE_CLASS = "{Lymphocyte: Eosinophil, Stromal: Eosinophil, Tumor: Eosinophil}"


def main(bench: Bench) -> None:
    """Trains on two thirds of the patients, and prints the metrics on the rest."""
    folder = bench.data / "brca_m2c"
    table = pd.read_csv(folder / "manifest.csv")
    tested = sorted(set(table["patient"]))[::3]
    table["split"] = table["patient"].isin(tested).map({True: "test", False: "train"})
    for column in ("path", "annotations"):
        table[column] = f"{folder}/" + table[column]
    manifest = bench.work / "nuclei.csv"
    table.to_csv(manifest, index=False)
    keys = {"data": manifest, "classes": AS_ONE_CLASS}
    model = bench.work / "nuclei"
    bench.job("eos train", out=model, cell_radius_um=4, **keys)
    result = bench.job("eos evaluate", model=model, match_um=3, **keys).summary["evaluation"]
    cells = DetectionMetrics(**result["overall"])
    print(
        f"{len(tested)} patients: F1 {cells.f1}, precision {cells.precision}, recall {cells.recall}"
    )
