"""Finds which speed-ups of a new classifier change none of its calls on held-out images."""

import itertools
from collections.abc import Sequence

import numpy as np

from mucosa.libs.bundle import write_bundle
from mucosa.libs.eoe.model import (
    CLASSIFIER,
    INT8,
    Classifier,
    ClassifierCard,
    NetScorer,
    SpeedupCheck,
)
from mucosa.libs.eoe.patches import Patches
from mucosa.libs.eoe.scoring import ScoredImage
from mucosa.libs.eoe.settings import Speedup, Vote
from mucosa.libs.eoe.voting import call_image
from mucosa.libs.errors import explain
from mucosa.libs.nets.quantize import quantize
from mucosa.libs.nets.spec import ClassifierSpec, StoredNet
from mucosa.ray_jobs.runtime.cache import SlideCache
from mucosa.ray_jobs.steps.eoe_scoring import score_images

CALIBRATION_PX = 64 * 224**2
Nets = dict[str, StoredNet[ClassifierSpec]]


def check_speedups(
    card: ClassifierCard,
    full_net: StoredNet[ClassifierSpec],
    calibration: Sequence[Patches],
    held_out: Sequence[ScoredImage],
    cache: SlideCache,
) -> tuple[ClassifierCard, Nets]:
    """Returns the card with a check of each speed-up, and the nets that the bundle is to keep.

    An 8-bit net is tried only if there are `calibration` images to set its ranges.
    """
    nets = {CLASSIFIER: full_net}
    checks = {}
    speedups = []
    if calibration:
        int8 = Speedup(precision="int8")
        try:
            nets[INT8] = _int8_net(full_net, calibration)
            speedups.append(int8)
        except Exception as error:  # Some backbones cannot be quantized, and are good as they are.
            checks[int8.overrides] = SpeedupCheck(reason=explain(error, "making it"))
    if not card.strategy.is_whole and card.strategy.stride < 1:
        speedups.append(Speedup(share=True))
        if INT8 in nets:
            speedups.append(Speedup(precision="int8", share=True))
    if speedups:
        folder = cache.work / "models" / "speedups"
        write_bundle(folder, card, nets)
        model = Classifier.load(folder)
        for speedup in speedups:
            checks[speedup.overrides] = _check(NetScorer.by(model, speedup), held_out, cache)
    int8_speedups = [speedup for speedup in speedups if speedup.precision == "int8"]
    if not any(checks[speedup.overrides].allowed for speedup in int8_speedups):
        nets.pop(INT8, None)
    return card.model_copy(update={"shortcuts": checks}), nets


def _int8_net(
    full_net: StoredNet[ClassifierSpec], images: Sequence[Patches]
) -> StoredNet[ClassifierSpec]:
    """Quantizes the net, calibrated on one random patch of each image in turn."""
    rng = np.random.default_rng(0)
    order = itertools.cycle(rng.permutation(len(images)))
    count = max(4, CALIBRATION_PX // full_net.spec.side_px**2)
    chosen = (images[next(order)] for _ in range(count))
    patches = (image.only(int(rng.integers(len(image)))) for image in chosen)
    return quantize(full_net, (next(patch.pictures()) for patch in patches))


def _check(scorer: NetScorer, held_out: Sequence[ScoredImage], cache: SlideCache) -> SpeedupCheck:
    results = score_images(cache, [image.entry for image in held_out], scorer)
    changed = 0
    for image, cached in zip(held_out, results, strict=True):
        fast_scores = cached.load()
        if fast_scores.retry and not image.patch_scores.retry:
            return SpeedupCheck(reason=fast_scores.reason)
        if call_image(image.patch_scores, Vote()) != call_image(fast_scores, Vote()):
            changed += 1
    reason = f"it changes {changed} of {len(held_out)} held-out calls"
    return SpeedupCheck(allowed=not changed, reason=reason)
