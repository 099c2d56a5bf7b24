"""Trains a ganglion model stage by stage. The caller says where each stage runs."""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
import torch

from mucosa.libs.bundle import write_bundle
from mucosa.libs.cells.labels import LabelledSlide
from mucosa.libs.cells.slide_scan import SEGMENTER
from mucosa.libs.cells.training.detection import DetectionTask
from mucosa.libs.cells.training.recipe import CellRecipe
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
from mucosa.libs.hca.card import HcaCard, HcaTrainedOn
from mucosa.libs.hca.evaluation.matches import match_candidates
from mucosa.libs.hca.findings import Findings
from mucosa.libs.hca.model import PROPOSER, VERIFIER, HcaModel, load_model
from mucosa.libs.hca.settings import SearchSettings, TrainSettings
from mucosa.libs.hca.training.calibration import MIN_CELLS, calibrate
from mucosa.libs.io.files import Location
from mucosa.libs.nets.config import NetConfig
from mucosa.libs.nets.pytorch.runtime import MapNet, restore, starting_net
from mucosa.libs.nets.pytorch.task import Fit
from mucosa.libs.nets.spec import StoredNet

# Such a function searches slides with the bundle in a folder.
Search = Callable[[Sequence[LabelledSlide], Location, SearchSettings], list[Findings]]

# The verifier trains on the proposal net's worst false alarms in a sample of the tissue.
PROPOSAL_WINDOWS = 4000
PROPOSALS_PER_TARGET = 20
# This is larger than a group of cells, so that few groups are split.
CALIBRATION_SQUARE_UM = 400


def train_model(
    slides: Sequence[LabelledSlide],
    settings: TrainSettings,
    earlier: HcaModel | None,
    scratch: Location,
    fit: Fit,
    search: Search,
) -> tuple[HcaCard, dict[str, StoredNet]]:
    """Trains a ganglion model, and returns its card and its nets.

    `earlier` is a model to continue from. `scratch` is a folder that every worker can read.
    """
    recipe = CellRecipe(
        slides,
        BOWEL,
        settings,
        earlier,
        fit,
        fewest_calibration_cells=MIN_CELLS,
        calibration_square_um=CALIBRATION_SQUARE_UM,
    )
    cells = Counter(str(name) for slide in slides for name in slide.cell_classes)
    targets = tuple(name for name in BOWEL.targets if name in cells)
    inherited = recipe.earlier_nets

    # Every net is made first, so that missing weights stop the run at once.
    proposer, teacher = _proposer_and_teacher(settings, targets, inherited.get(PROPOSER))
    verifier = starting_net(settings.verifier, proposer.spec.classes, 8, inherited.get(VERIFIER))
    proposer_task = DetectionTask(
        proposer, settings.proposer, recipe.training, CELL_RADIUS_UM, teacher=teacher
    )
    segmenter_plan, notes = plan_segmenter(slides, settings.segmenter, earlier)
    card = HcaCard(trained_on=_trained_on(slides, cells, settings.description, notes, earlier))
    recipe.train({PROPOSER: proposer_task, SEGMENTER: segmenter_plan})

    proposals = proposer_task.false_alarms(
        PROPOSAL_WINDOWS, PROPOSALS_PER_TARGET * cells.total(), np.random.default_rng(settings.seed)
    )
    verifier_task = DetectionTask(
        verifier, settings.verifier, recipe.training, CELL_RADIUS_UM, proposals
    )
    recipe.train({VERIFIER: verifier_task})

    write_bundle(scratch / "verifying", card, recipe.nets)
    searched = search(slides, scratch / "verifying", SearchSettings())
    matches = [
        match_candidates(slide, findings)
        for slide, findings in zip(recipe.calibration, searched, strict=True)
    ]
    return card.model_copy(update={"context": calibrate(matches)}), recipe.nets


def _proposer_and_teacher(
    settings: TrainSettings, targets: tuple[str, ...], earlier: StoredNet | None
) -> tuple[MapNet, torch.nn.Module | None]:
    if not settings.distil:
        return starting_net(settings.proposer, targets, 4, earlier), None
    if earlier is None:
        raise InputError("distil=true needs model=, whose proposal net is the teacher")
    config = settings.proposer.model_copy(update={"mpp": earlier.spec.mpp})
    classes = tuple(dict.fromkeys(earlier.spec.classes + targets))
    return starting_net(config, classes, earlier.spec.stride_px, None), restore(earlier)


def plan_segmenter(
    slides: Sequence[LabelledSlide], config: NetConfig, earlier: HcaModel | None
) -> tuple[SegmentationTask | StoredNet, list[str]]:
    """Returns the segmenter's training task or a segmenter to keep, and notes for the reports."""
    annotated = tuple(
        name for name in BOWEL.layers if any(name in slide.layers for slide in slides)
    )
    if not earlier and set(MAIN_LAYERS) <= set(annotated):
        return SegmentationTask(starting_net(config, annotated, 8, None), config, slides), []

    # A new net would take a layer that it was never shown for another, and might drop it.
    base = earlier or load_model()
    stored = base.stored_nets()[SEGMENTER]
    owner = "earlier" if earlier else "starter"
    origin = f"That was trained on {base.card.trained_on.description}."
    if not annotated:
        return stored, [
            f"The annotations mark no layer, so the {owner} model's layer segmenter was kept. "
            + origin
        ]
    # Whoever does not outline the muscularis mucosae leaves it inside the layers beside it.
    includes = {}
    if MUSCULARIS_MUCOSAE not in annotated:
        includes = {MUCOSA: MUSCULARIS_MUCOSAE, SUBMUCOSA: MUSCULARIS_MUCOSAE}
    net = starting_net(config, annotated, 8, stored)
    missing = [name for name in net.spec.classes if name not in annotated]
    task = SegmentationTask(net, config, slides, includes=includes, keep_unlabelled=bool(missing))
    if not missing:
        return task, []
    return task, [
        f"The annotations mark no {', '.join(missing)}; what the layer segmenter knows of that "
        f"comes from the {owner} model's. {origin}"
    ]


def _trained_on(
    slides: Sequence[LabelledSlide],
    cells: Counter[str],
    description: str,
    notes: list[str],
    earlier: HcaModel | None,
) -> HcaTrainedOn:
    rows = [slide.entry for slide in slides]
    ancestor = earlier.card.trained_on if earlier else None
    infants = {row.patient for row in rows if row.age_years is not None and row.age_years < 1}
    return HcaTrainedOn.of(
        description,
        [row.patient for row in rows],
        ancestor,
        [slide.appearance for slide in slides],
        slides=len(slides),
        cells=cells,
        infants=max(len(infants), ancestor.infants if ancestor else 0),
        notes=notes,
    )
