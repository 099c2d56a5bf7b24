"""Times the whole mRNA commands, on simulated lanes of 800 probes."""

from pathlib import Path

from benchmarks.bench import Bench
from mucosa.libs.mrna.simulation import write_cohort


def cohort(bench: Bench, patients: int) -> Path:
    """Returns the manifest of a simulated cohort with two sites for each patient."""
    manifest = bench.work / f"lanes-{patients}/manifest.csv"
    if not manifest.exists():
        classes = {"EoE": patients * 2 // 5, "Control": patients * 2 // 5, "GERD": patients // 5}
        write_cohort(manifest.parent, 0, {"train": classes}, targets=800)
    return manifest


def main(bench: Bench) -> None:
    """Prints the times of normalizing, training and scoring."""
    for patients in (500, 5000):
        timed = bench.job("mrna normalize", data=cohort(bench, patients).parent)
        print(f"normalize, {2 * patients:,} files: {timed}")
    for patients in (200, 2000):
        model = bench.work / f"mrna-{patients}"
        timed = bench.job("mrna train", data=cohort(bench, patients), out=model)
        print(f"train, {patients:,} patients, 5 × 5 folds: {timed}")
    manifest = cohort(bench, 200)
    one = manifest.with_name("one.csv")
    one.write_text("\n".join(manifest.read_text().splitlines()[:3]))
    print(f"score, one patient: {bench.job('mrna score', data=one, model=bench.work / 'mrna-200')}")
