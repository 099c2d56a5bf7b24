"""Evaluates the classifier on GlaS, and the mRNA score on three cohorts of other diseases."""

import pandas as pd

from benchmarks.bench import Bench
from mucosa.libs.metrics import BinaryMetrics


def main(bench: Bench) -> None:
    """Prints each mRNA cohort's AUCs, and each image method's metrics."""
    for name in ("covid", "glioma", "cjd"):
        data = bench.data / f"nanostring/{name}/manifest.csv"
        positive = pd.read_csv(data)["label"][0]
        timed = bench.job("mrna evaluate", data=data, positive=positive, qc="none", control=True)
        trials = timed.summary["figures"]
        print(name, {trial: figures["macro_auc"] for trial, figures in trials.items()})

    data = bench.data / "glas/manifest.csv"
    study = bench.job("eoe study", data=data, out=bench.work / "glas", frozen=True)
    runs = study.summary["strategies"] | {"random labels": study.summary["random_labels"]}
    methods = {name: run["by_image"] for name, run in runs.items()} | study.summary["baselines"]
    for name, figures in methods.items():
        metrics = BinaryMetrics(**figures)
        print(
            f"{name}: TPR {metrics.tpr}, TNR {metrics.tnr}, "
            f"accuracy {metrics.accuracy}, AUC {metrics.auc}"
        )
    print(study)
