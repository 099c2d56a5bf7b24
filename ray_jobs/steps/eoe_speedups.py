"""Finds which faster ways to run a new classifier make the same calls on its held-out images."""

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
from mucosa.libs.eoe.voting import call
from mucosa.libs.errors import explain
from mucosa.libs.nets.quantize import quantize
from mucosa.libs.nets.spec import ClassifierSpec, StoredNet
from mucosa.ray_jobs.steps.eoe_scoring import Reader

CALIBRATION_PX = 64 * 224**2
Nets = dict[str, StoredNet[ClassifierSpec]]


def check_speedups(
    card: ClassifierCard,
    full: StoredNet[ClassifierSpec],
    examples: Sequence[Patches],
    held_out: Sequence[ScoredImage],
    reader: Reader,
) -> tuple[ClassifierCard, Nets]:
    """An 8-bit net is tried only if there are `examples` to set its ranges."""
    nets, trials, tried = {CLASSIFIER: full}, {}, [Speedup()]
    try:
        if examples:
            nets[INT8] = _eight_bits(full, examples)
            tried.append(Speedup(precision="int8"))
    except Exception as error:  # some backbones cannot be quantized, and are good as they are
        trials[Speedup(precision="int8").typed] = SpeedupCheck(reason=explain(error, "making it"))
    if not card.strategy.is_whole and card.strategy.stride < 1:
        tried += [each.model_copy(update={"share": True}) for each in tried]
    if shortcuts := tried[1:]:
        write_bundle(folder := reader.work / "models" / "shortcuts", card, nets)
        model = Classifier.load(folder)
        for each in shortcuts:
            trials[each.typed] = _try(NetScorer.by(model, each), held_out, reader)
    if not any(trials[each.typed].allowed for each in tried if each.precision == "int8"):
        nets.pop(INT8, None)
    return card.model_copy(update={"shortcuts": trials}), nets


def _eight_bits(
    full: StoredNet[ClassifierSpec], images: Sequence[Patches]
) -> StoredNet[ClassifierSpec]:
    rng = np.random.default_rng(0)
    order = itertools.cycle(rng.permutation(len(images)))
    chosen = (images[next(order)] for _ in range(max(4, CALIBRATION_PX // full.spec.side_px**2)))
    return quantize(
        full, (next(each.only(int(rng.integers(len(each)))).pictures()) for each in chosen)
    )


def _try(scorer: NetScorer, held_out: Sequence[ScoredImage], reader: Reader) -> SpeedupCheck:
    changed, readings = 0, reader.read([each.entry for each in held_out], scorer)
    for full, reading in zip(held_out, (each.load() for each in readings), strict=True):
        if reading.retry and not full.reading.retry:
            return SpeedupCheck(reason=reading.reason)
        changed += call(full.reading, Vote()) != call(reading, Vote())
    reason = f"it changes {changed} of {len(held_out)} held-out calls"
    return SpeedupCheck(allowed=not changed, reason=reason)
