"""The order in which an eosinophil model is trained. The caller says where each step runs."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch

from mucosa.libs.bundle import TrainedOn, write_bundle
from mucosa.libs.cells.labels import LabelledSlide, covers, require_examples
from mucosa.libs.cells.slide_scan import SEGMENTER
from mucosa.libs.cells.training.detection import DetectionTask
from mucosa.libs.cells.training.holdout import hold_out
from mucosa.libs.cells.training.int8 import int8_copy
from mucosa.libs.cells.training.segmentation import SegmentationTask
from mucosa.libs.eos.anatomy import EPITHELIUM, ESOPHAGUS, OTHER
from mucosa.libs.eos.detection import Detections
from mucosa.libs.eos.evaluation import Pair, match_detections
from mucosa.libs.eos.model import DETECTOR, EosCard, EosModel, Thresholds
from mucosa.libs.eos.settings import MATCH_UM, TrainSettings
from mucosa.libs.io.files import Location
from mucosa.libs.nets.pytorch.export import export_net
from mucosa.libs.nets.pytorch.runtime import starting_net
from mucosa.libs.nets.pytorch.task import Fit
from mucosa.libs.nets.spec import StoredNet

# Detects cells on slides with the bundle in a folder.
Detect = Callable[[Sequence[LabelledSlide], Location], list[Detections]]

CALIBRATION_SQUARE_UM = 100
FEWEST_CALIBRATION_CELLS = 20
THRESHOLDS_TRIED = np.arange(0.1, 0.8, 0.01)
# A few dozen cells cannot tell apart thresholds whose F1 is this close.
AS_GOOD = 0.02
# Of the sure threshold. Below it, healthy epithelium has enough peaks to be borderline.
LEAST_DOUBT = 0.6


def train_model(
    slides: Sequence[LabelledSlide],
    settings: TrainSettings,
    earlier: EosModel | None,
    scratch: Location,
    fit: Fit,
    detect: Detect,
) -> tuple[EosCard, dict[str, StoredNet]]:
    """`earlier` is a model to continue from. `scratch` is a folder that every worker can read."""
    require_examples(slides, ESOPHAGUS)
    torch.manual_seed(settings.seed)
    marked = [slide for slide in slides if len(slide.cells) or not slide.marked.is_empty]
    cells = sum(len(slide.cells) for slide in marked)
    share = settings.calibration_share * (
        cells * settings.calibration_share >= FEWEST_CALIBRATION_CELLS
    )
    training, calibration = hold_out(marked, share, CALIBRATION_SQUARE_UM, settings.seed)
    inherited = earlier.stored_nets() if earlier else {}

    detector = starting_net(settings.detector, ESOPHAGUS.targets, 4, inherited.get(DETECTOR))
    detecting = DetectionTask(detector, settings.detector, training, settings.cell_radius_um)
    tasks: dict[str, DetectionTask | SegmentationTask] = {DETECTOR: detecting}
    nets, notes = {}, []
    layers = tuple(name for name in ESOPHAGUS.layers if any(name in each.layers for each in slides))
    if EPITHELIUM in layers and len(layers) > 1:
        segmenter = starting_net(settings.segmenter, layers, 8, inherited.get(SEGMENTER))
        tasks[SEGMENTER] = SegmentationTask(segmenter, settings.segmenter, slides)
        if OTHER not in layers:
            notes.append(
                f"It was shown no '{OTHER}', and may take stomach or bowel for epithelium."
            )
    else:
        donor = earlier or EosModel.load()
        nets[SEGMENTER] = donor.stored_nets()[SEGMENTER]
        notes.append(
            "The annotations do not mark epithelium and another layer, so the layer segmenter of "
            f"a model of {donor.card.trained_on.description} was kept."
        )
    fit(tasks)
    nets |= {name: export_net(task.net, task.net.spec) for name, task in tasks.items()}
    nets |= int8_copy(DETECTOR, nets[DETECTOR], detecting)

    patients = [each.entry.patient for each in slides]
    ancestor = earlier.card.trained_on if earlier else None
    appearances = [each.appearance for each in slides]
    trained_on = TrainedOn.of(settings.description, patients, ancestor, appearances, notes=notes)
    thresholds = Thresholds(apart_um=settings.cell_radius_um)
    if share:
        lowest = thresholds.model_copy(update={"doubtful": float(THRESHOLDS_TRIED[0])})
        write_bundle(
            scratch / "calibrating", EosCard(thresholds=lowest, trained_on=trained_on), nets
        )
        found = detect(marked, scratch / "calibrating")
        thresholds = _calibrate(thresholds, list(zip(calibration, found, strict=True)))
    return EosCard(thresholds=thresholds, trained_on=trained_on), nets


def _calibrate(defaults: Thresholds, pairs: Sequence[Pair]) -> Thresholds:
    """Sure cells are to match the sure labels, and all cells the uncertain labels too."""
    if (
        sum(covers(slide.marked, slide.cells).sum() for slide, _ in pairs)
        < FEWEST_CALIBRATION_CELLS / 2
    ):
        return defaults
    sure = _best_threshold(pairs)
    with_uncertain = [
        (
            replace(
                slide, cells=np.vstack([slide.cells, slide.uncertain]), uncertain=np.empty((0, 2))
            ),
            found,
        )
        for slide, found in pairs
    ]
    doubtful = min(sure, max(_best_threshold(with_uncertain), round(LEAST_DOUBT * sure, 3)))
    return defaults.model_copy(update={"sure": sure, "doubtful": doubtful, "calibrated": True})


def _best_threshold(pairs: Sequence[Pair]) -> float:
    scores = np.concatenate([found.cells["score"] for _, found in pairs])
    verdicts = np.concatenate(
        [match_detections(slide, found.points_um, MATCH_UM) for slide, found in pairs]
    )
    cells = sum(covers(slide.marked, slide.cells).sum() for slide, _ in pairs)
    true, false = ((scores[verdicts == kind, None] >= THRESHOLDS_TRIED).sum(0) for kind in (1, -1))
    f1 = 2 * true / (true + false + cells)
    return round(float(np.median(THRESHOLDS_TRIED[f1 >= f1.max() - AS_GOOD])), 3)
