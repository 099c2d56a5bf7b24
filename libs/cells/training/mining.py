"""Finds hard negatives: the places where a detector sees a target and the labels say none is."""

from collections.abc import Sequence

import numpy as np

from mucosa.libs.arrays import Points
from mucosa.libs.cells.labels import LabelledSlide
from mucosa.libs.cells.peaks import Peaks, find_peaks
from mucosa.libs.cells.region_scan import verify_points
from mucosa.libs.cells.training.crops import CropSampler
from mucosa.libs.nets.predict import predict
from mucosa.libs.nets.spec import Net, TransformerSpec
from mucosa.libs.slides import Box

WINDOW_PX = 256
HALO_PX = 16
MIN_PROBABILITY = 0.02


def sample_peaks(
    net: Net,
    slides: Sequence[LabelledSlide],
    samplers: Sequence[CropSampler],
    windows: int,
    rng: np.random.Generator,
) -> list[Peaks]:
    """Searches windows drawn from each sampler in turn, and returns each slide's peaks."""
    spec = net.spec
    side_px = spec.window_px - 2 * HALO_PX if isinstance(spec, TransformerSpec) else WINDOW_PX
    drawn: dict[int, set[Box]] = {id(slide): set() for slide in slides}
    for index in range(windows):
        slide, point_um = samplers[index % len(samplers)].draw(rng)
        x, y = (point_um / spec.mpp).astype(int).tolist()
        drawn[id(slide)].update(Box(x, y, 1, 1).grid(side_px, side_px))
    peaks = []
    for slide in slides:
        boxes = [window.grown(HALO_PX) for window in sorted(drawn[id(slide)])]
        results = predict(net, slide.file.open(), boxes, [])
        found = [
            find_peaks(logits, box, spec, MIN_PROBABILITY)
            for box, (_, logits) in zip(boxes, results, strict=True)
        ]
        peaks.append(Peaks.concatenate(found))
    return peaks


def rescore_sample(
    net: Net,
    slides: Sequence[LabelledSlide],
    points_um: Sequence[Points],
    count: int,
    rng: np.random.Generator,
) -> list[Peaks]:
    """Rescores about `count` of the slides' points, and returns them as each slide's peaks."""
    share = count / max(1, sum(map(len, points_um)))
    peaks = []
    for slide, own_um in zip(slides, points_um, strict=True):
        chosen_um = own_um[rng.random(len(own_um)) < share]
        verified, _ = verify_points(net, slide.file.open(), chosen_um)
        peaks.append(verified)
    return peaks


def strongest_false_alarms(
    slides: Sequence[LabelledSlide], peaks: Sequence[Peaks], radius_um: float, count: int
) -> list[Points]:
    """Returns the `count` strongest false alarms among all `peaks`, by slide and in microns."""
    alarms = [
        own[slide.is_false_alarm(own.points_um, radius_um)]
        for slide, own in zip(slides, peaks, strict=True)
    ]
    floor = np.sort(Peaks.concatenate(alarms).logits)[-count:].min(initial=np.inf)
    return [own.points_um[own.logits >= floor] for own in alarms]
