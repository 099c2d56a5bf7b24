"""Finds hard negatives: the places where a detector sees a target and the labels say none is."""

from collections.abc import Sequence

import numpy as np

from mucosa.libs.arrays import Array, Points
from mucosa.libs.cells.labels import LabelledSlide
from mucosa.libs.cells.peaks import find_peaks
from mucosa.libs.cells.region_scan import verify_points
from mucosa.libs.cells.training.crops import CropSampler
from mucosa.libs.nets.predict import predict
from mucosa.libs.nets.spec import Net, TransformerSpec
from mucosa.libs.slides import Box

WINDOW_PX, HALO_PX = 256, 16
WEAKEST_ALARM = 0.02


def sample_peaks(
    net: Net,
    slides: Sequence[LabelledSlide],
    pools: Sequence[CropSampler],
    windows: int,
    rng: np.random.Generator,
) -> list[Array]:
    """Searches windows drawn from each pool in turn. Returns x_um, y_um and logit, by slide."""
    spec = net.spec
    side = spec.window_px - 2 * HALO_PX if isinstance(spec, TransformerSpec) else WINDOW_PX
    drawn: dict[int, set[Box]] = {id(slide): set() for slide in slides}
    for slide, spot in (pools[turn % len(pools)].draw(rng) for turn in range(windows)):
        x, y = (spot / spec.mpp).astype(int).tolist()
        drawn[id(slide)].update(Box(x, y, 1, 1).grid(side, side))
    peaks = []
    for slide in slides:
        boxes = [window.grown(HALO_PX) for window in sorted(drawn[id(slide)])]
        results = predict(net, slide.file.open(), boxes, [])
        found = [
            find_peaks(logits, box, spec, WEAKEST_ALARM)[:, :3]
            for box, (_, logits) in zip(boxes, results, strict=True)
        ]
        peaks.append(np.vstack([np.empty((0, 3)), *found]))
    return peaks


def rescore_sample(
    net: Net,
    slides: Sequence[LabelledSlide],
    points: Sequence[Points],
    count: int,
    rng: np.random.Generator,
) -> list[Array]:
    """Looks at about `count` of the slides' points. Returns x_um, y_um and logit, by slide."""
    share, peaks = count / max(1, sum(map(len, points))), []
    for slide, own in zip(slides, points, strict=True):
        chosen = own[rng.random(len(own)) < share]
        opinions, _ = verify_points(net, slide.file.open(), chosen)
        peaks.append(np.column_stack([chosen, opinions[:, 0]]))
    return peaks


def strongest_false_alarms(
    slides: Sequence[LabelledSlide], peaks: Sequence[Array], radius_um: float, count: int
) -> list[Points]:
    """Returns the `count` strongest false alarms among the slides' `peaks`, by slide."""
    alarms = [
        each[slide.is_false_alarm(each[:, :2], radius_um)]
        for slide, each in zip(slides, peaks, strict=True)
    ]
    floor = np.sort(np.vstack(alarms)[:, 2])[-count:].min(initial=np.inf)
    return [each[each[:, 2] >= floor, :2] for each in alarms]
