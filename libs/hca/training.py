"""The order in which a ganglion model is trained. The caller says where each step runs."""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
import torch

from mucosa.libs.bundle import write_bundle
from mucosa.libs.cells.labels import LabelledSlide, require_examples
from mucosa.libs.cells.slide_scan import SEGMENTER
from mucosa.libs.cells.training.detection import DetectionTask
from mucosa.libs.cells.training.holdout import hold_out
from mucosa.libs.cells.training.int8 import int8_copy
from mucosa.libs.cells.training.segmentation import SegmentationTask
from mucosa.libs.errors import InputError
from mucosa.libs.hca.anatomy import (
    BOWEL,
    CELL_RADIUS_UM,
    MAIN_LAYERS,
    MUCOSA,
    MUSCULARIS_MUCOSAE,
    SUBMUCOSA,
)
from mucosa.libs.hca.calibration import FEWEST_CELLS, calibrate
from mucosa.libs.hca.card import HcaCard, HcaTrainedOn
from mucosa.libs.hca.evaluation.matches import match_candidates
from mucosa.libs.hca.findings import Findings
from mucosa.libs.hca.model import PROPOSER, VERIFIER, HcaModel, load_model
from mucosa.libs.hca.settings import SearchSettings, TrainSettings
from mucosa.libs.io.files import Location
from mucosa.libs.nets.config import NetConfig
from mucosa.libs.nets.pytorch.export import export_net
from mucosa.libs.nets.pytorch.runtime import MapNet, restore, starting_net
from mucosa.libs.nets.pytorch.task import Fit
from mucosa.libs.nets.spec import StoredNet

# Searches slides with the bundle in a folder.
Search = Callable[[Sequence[LabelledSlide], Location, SearchSettings], list[Findings]]

# The verifier trains on the proposal net's worst false alarms in a sample of the tissue.
PROPOSAL_WINDOWS, PROPOSALS_PER_TARGET = 4000, 20
# Larger than a group of cells, so that few groups are parted.
CALIBRATION_SQUARE_UM = 400


def train_model(
    slides: Sequence[LabelledSlide],
    settings: TrainSettings,
    earlier: HcaModel | None,
    scratch: Location,
    fit: Fit,
    search: Search,
) -> tuple[HcaCard, dict[str, StoredNet]]:
    """`earlier` is a model to continue from. `scratch` is a folder that every worker can read."""
    cells = Counter(str(name) for slide in slides for name in slide.cell_classes)
    require_examples(slides, BOWEL)
    torch.manual_seed(settings.seed)
    can_spare = cells.total() * settings.calibration_share >= FEWEST_CELLS
    training, calibration = hold_out(
        slides, settings.calibration_share * can_spare, CALIBRATION_SQUARE_UM, settings.seed
    )
    targets = tuple(name for name in BOWEL.targets if name in cells)
    inherited = earlier.stored_nets() if earlier else {}

    # Every net is made first, so that missing weights stop the run at once.
    proposer, teacher = _proposer_and_teacher(settings, targets, inherited.get(PROPOSER))
    verifier = starting_net(settings.verifier, proposer.spec.classes, 8, inherited.get(VERIFIER))
    proposing = DetectionTask(
        proposer, settings.proposer, training, CELL_RADIUS_UM, teacher=teacher
    )
    tasks: dict[str, DetectionTask | SegmentationTask] = {PROPOSER: proposing}
    nets: dict[str, StoredNet] = {}
    segmenting, notes = plan_segmenter(slides, settings.segmenter, earlier)
    if isinstance(segmenting, SegmentationTask):
        tasks[SEGMENTER] = segmenting
    else:
        nets[SEGMENTER] = segmenting
    card = HcaCard(trained_on=_trained_on(slides, cells, settings.description, notes, earlier))

    fit(tasks)
    nets |= {name: export_net(task.net, task.net.spec) for name, task in tasks.items()}

    proposals = proposing.false_alarms(
        PROPOSAL_WINDOWS, PROPOSALS_PER_TARGET * cells.total(), np.random.default_rng(settings.seed)
    )
    verifying = DetectionTask(verifier, settings.verifier, training, CELL_RADIUS_UM, proposals)
    fit({VERIFIER: verifying})
    nets[VERIFIER] = export_net(verifier, verifier.spec)
    for name, task in ((PROPOSER, proposing), (VERIFIER, verifying)):
        nets |= int8_copy(name, nets[name], task)

    write_bundle(scratch / "verifying", card, nets)
    found = search(slides, scratch / "verifying", SearchSettings())
    context = calibrate([match_candidates(*each) for each in zip(calibration, found, strict=True)])
    return card.model_copy(update={"context": context}), nets


def _proposer_and_teacher(
    settings: TrainSettings, targets: tuple[str, ...], earlier: StoredNet | None
) -> tuple[MapNet, torch.nn.Module | None]:
    if not settings.distil:
        return starting_net(settings.proposer, targets, 4, earlier), None
    if earlier is None:
        raise InputError("distil=true needs model=, whose proposal net is the teacher")
    schedule = settings.proposer.model_copy(update={"mpp": earlier.spec.mpp})
    classes = tuple(dict.fromkeys(earlier.spec.classes + targets))
    return starting_net(schedule, classes, earlier.spec.stride_px, None), restore(earlier)


def plan_segmenter(
    slides: Sequence[LabelledSlide], schedule: NetConfig, earlier: HcaModel | None
) -> tuple[SegmentationTask | StoredNet, list[str]]:
    """Returns the segmenter's lesson, or a segmenter to keep, and what reports must say of it."""
    annotated = tuple(name for name in BOWEL.layers if any(name in each.layers for each in slides))
    # Whoever does not outline the muscularis mucosae leaves it inside the layers beside it.
    includes = dict.fromkeys(
        () if MUSCULARIS_MUCOSAE in annotated else (MUCOSA, SUBMUCOSA), MUSCULARIS_MUCOSAE
    )
    if not earlier and set(MAIN_LAYERS) <= set(annotated):
        return SegmentationTask(starting_net(schedule, annotated, 8, None), schedule, slides), []

    # A new net would take a layer that it was never shown for another, and might drop it.
    donor = earlier or load_model()
    stored, owner = donor.stored_nets()[SEGMENTER], "earlier" if earlier else "starter"
    origin = f"That was trained on {donor.card.trained_on.description}."
    if not annotated:
        return stored, [
            f"The annotations mark no layer, so the {owner} model's layer segmenter was kept. "
            + origin
        ]
    net = starting_net(schedule, annotated, 8, stored)
    missing = [name for name in net.spec.classes if name not in annotated]
    task = SegmentationTask(net, schedule, slides, includes=includes, keep_unlabelled=bool(missing))
    note = (
        f"The annotations mark no {', '.join(missing)}; what the layer segmenter knows of that "
        f"comes from the {owner} model's. {origin}"
    )
    return task, [note] * bool(missing)


def _trained_on(
    slides: Sequence[LabelledSlide],
    cells: Counter[str],
    description: str,
    notes: list[str],
    earlier: HcaModel | None,
) -> HcaTrainedOn:
    entries = [slide.entry for slide in slides]
    ancestor = earlier.card.trained_on if earlier else None
    infants = {
        each.patient for each in entries if each.age_years is not None and each.age_years < 1
    }
    return HcaTrainedOn.of(
        description,
        [each.patient for each in entries],
        ancestor,
        [slide.appearance for slide in slides],
        slides=len(slides),
        cells=cells,
        infants=max(len(infants), ancestor.infants if ancestor else 0),
        notes=notes,
    )
