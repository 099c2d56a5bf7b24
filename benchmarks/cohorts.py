"""The classifier's study on GlaS, and the mRNA score on three real cohorts of other diseases."""

import pandas as pd

from benchmarks.bench import Bench
from mucosa.libs.metrics import BinaryMetrics


def main(bench: Bench) -> None:
    for name in ("covid", "glioma", "cjd"):
        data = bench.data / f"nanostring/{name}/manifest.csv"
        positive = pd.read_csv(data)["label"][0]
        timed = bench.job("mrna evaluate", data=data, positive=positive, qc="none", control=True)
        print(name, {trial: each["macro_auc"] for trial, each in timed.summary["figures"].items()})

    data, out = bench.data / "glas/manifest.csv", bench.work / "glas"
    study = bench.job("eoe study", data=data, out=out, frozen=True)
    runs = study.summary["strategies"] | {"random labels": study.summary["random_labels"]}
    methods = {name: each["by_image"] for name, each in runs.items()} | study.summary["baselines"]
    for name, figures in methods.items():
        each = BinaryMetrics(**figures)
        print(f"{name}: TPR {each.tpr}, TNR {each.tnr}, accuracy {each.accuracy}, AUC {each.auc}")
    print(study)
