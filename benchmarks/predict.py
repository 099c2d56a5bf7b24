"""Times `eoe predict` with ResNet50 against bare ONNX Runtime, WSInfer and TIAToolbox."""

import itertools
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from benchmarks.bench import Bench
from benchmarks.ceiling import seconds
from mucosa.libs.eoe.model import CLASSIFIER, INT8, Classifier, NetScorer
from mucosa.libs.eoe.patches import tile_grid
from mucosa.libs.eoe.scoring import score_image
from mucosa.libs.eoe.settings import Speedup
from mucosa.libs.nets.pytorch.runtime import restore
from mucosa.libs.parallel import thread_map
from mucosa.libs.slides import open_slide

PEERS = "wsinfer", "tiatoolbox"


def resnet50(bench: Bench, stride: float = 1) -> Path:
    """Returns a bundle for 224 px patches, which is trained on first use.

    The default stride gives abutting patches, which the peers take.
    """
    bundle = bench.work / f"resnet50-{stride}"
    if not (bundle / "summary.json").exists():
        keys = {"strategy": "patch_224", "strategy.stride": stride, "frozen": True}
        trained = bench.job("eoe train", data=bench.data / "glas/manifest.csv", out=bundle, **keys)
        print(f"Its shortcuts: {trained.summary['card']['shortcuts']}")
    return bundle


def main(bench: Bench) -> None:
    """Prints the agreement with torch, and the patches per second in each precision."""
    slide = bench.data / "bowel/ileum.tif"
    model = Classifier.load(resnet50(bench))
    patches, _ = tile_grid(model.card.strategy, open_slide(slide).file)
    some = replace(patches, corners=patches.corners[:: len(patches) // 48])
    with torch.no_grad():
        net = restore(model.stored_nets()[CLASSIFIER]).eval()
        eager = net(torch.from_numpy(np.stack(list(some.pictures())))).softmax(1)[:, 1].numpy()
    gap = np.abs(model.scorer()(some)[:, 0] - eager).max()
    print(f"Probabilities differ from eager torch's by {gap:.1e} at most")
    pixels = np.stack(list(patches.pictures())[::4])
    peers = {name: peer for name in PEERS if (peer := bench.peer(name, slide))}
    for precision, name in {"full": CLASSIFIER, "int8": INT8}.items():
        ceiling = len(pixels) / seconds(partial(thread_map, model.net(name), pixels[:, None]))
        timed = bench.job("eoe predict", data=slide, model=model.source, precision=precision)
        rate = timed.summary["predictions"][0]["patches"] / timed.work_s
        beside = "".join(
            f", {rate * peer.seconds / peer.patches:.1f} times {name}"
            for name, peer in peers.items()
        )
        print(f"precision={precision}: {timed}")
        print(f"  {rate:.1f} patches/s, {rate / ceiling:.0%} of the bare model's{beside}")
    overlapping(
        Classifier.load(resnet50(bench, 0.5)), bench.data / "formats/CMU-1-Small-Region.svs"
    )


def overlapping(model: Classifier, slide: Path) -> None:
    """Compares each speedup, allowed or not, with running every patch through the whole net."""
    exact = None
    for precision, share in itertools.product(("full", "int8"), (False, True)):
        scorer = NetScorer.by(model, Speedup(precision=precision, share=share))
        outputs = score_image(open_slide(slide).file, scorer).outputs
        rate = len(outputs) / seconds(partial(score_image, open_slide(slide).file, scorer))
        exact = outputs if exact is None else exact
        print(
            f"Overlapping, precision={precision} share={share}: {rate:.0f} patches/s; "
            f"probabilities move by {np.abs(outputs - exact).mean():.3f} on average, and "
            f"{np.mean((outputs >= 0.5) != (exact >= 0.5)):.1%} of {len(exact)} votes change"
        )
