"""`eoe predict` with ResNet50, beside the bare ONNX Runtime model and WSInfer."""

import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch

from benchmarks.bench import Bench
from mucosa.libs.eoe.model import CLASSIFIER, INT8, Classifier
from mucosa.libs.eoe.patches import lay_out
from mucosa.libs.nets.run_torch import restore
from mucosa.libs.slides import SlideFile


def resnet50(bench: Bench) -> Path:
    """A bundle for abutting 224 px patches, which is what the peers take."""
    if not (bundle := bench.work / "resnet50").joinpath("summary.json").exists():
        keys = {"strategy": "patch_224", "strategy.stride": 1, "frozen": True}
        trained = bench.job("eoe train", data=bench.data / "glas/manifest.csv", out=bundle, **keys)
        print(f"Its 8-bit net: {trained.summary['card']['int8']}")
    return bundle


def main(bench: Bench) -> None:
    slide, model = bench.data / "bowel/ileum.tif", Classifier.load(resnet50(bench))
    patches, _ = lay_out(model.card.strategy, SlideFile(slide))
    pixels = np.stack(list(patches.pictures())[::4])
    with torch.no_grad():
        net = restore(model.stored_nets()[CLASSIFIER]).eval()
        eager = net(torch.from_numpy(pixels[:48])).softmax(1)[:, 1].numpy()
    gap = np.abs(model.examiner()(pixels[:48])[:, 0] - eager).max()
    print(f"Probabilities differ from eager torch's by {gap:.1e} at most")
    peer = bench.peer("wsinfer", slide)
    for precision, name in {"full": CLASSIFIER, "int8": INT8}.items():
        if name in model.specs:
            with ThreadPoolExecutor(2) as threads:
                bare, started = model.net(name), time.perf_counter()
                list(threads.map(bare, pixels[:, None]))
            ceiling = len(pixels) / (time.perf_counter() - started)
            timed = bench.job("eoe predict", data=slide, model=model.source, precision=precision)
            rate = timed.summary["predictions"][0]["patches"] / timed.work_s
            beside = f", {rate * peer[1] / peer[0]:.1f} times WSInfer" if peer else ""
            print(f"precision={precision}: {timed}")
            print(f"  {rate:.1f} patches/s, {rate / ceiling:.0%} of the bare model's{beside}")
