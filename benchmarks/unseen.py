"""Trains a ganglion model that has not seen the appendix, for benchmarks on that patient."""

from pathlib import Path

from benchmarks.bench import Bench

PATIENT = "appendix"


def model_without_the_patient(bench: Bench) -> Path:
    """Returns the model's bundle, which is trained on first use."""
    bundle = bench.work / f"without-{PATIENT}"
    if not (bundle / "summary.json").exists():
        bench.job("hca train", data=bench.data / "bowel/manifest.csv", out=bundle, hold_out=PATIENT)
    return bundle
