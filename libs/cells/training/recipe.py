"""Holds the steps that the training of every cell model takes."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from mucosa.libs.bundle import Bundle
from mucosa.libs.cells.labels import LabelledSlide, LabelSet, require_examples
from mucosa.libs.cells.training.detection import DetectionTask
from mucosa.libs.cells.training.holdout import hold_out
from mucosa.libs.cells.training.int8 import int8_copy
from mucosa.libs.cells.training.segmentation import SegmentationTask
from mucosa.libs.nets.config import TrainingConfig
from mucosa.libs.nets.pytorch.export import export_net
from mucosa.libs.nets.pytorch.task import Fit
from mucosa.libs.nets.spec import DenseSpec, StoredNet

# A model gives each of its nets a task to train on, or a net to keep as it is.
Plan = DetectionTask | SegmentationTask | StoredNet


class CellRecipe:
    """Splits the labels, trains nets stage by stage, and collects them for a bundle."""

    def __init__(
        self,
        slides: Sequence[LabelledSlide],
        label_set: LabelSet,
        settings: TrainingConfig,
        earlier: Bundle[Any, DenseSpec] | None,
        fit: Fit,
        *,
        fewest_calibration_cells: int,
        calibration_square_um: int,
    ) -> None:
        """Sets part of the labels aside for calibration, if that would hold enough cells."""
        require_examples(slides, label_set)
        torch.manual_seed(settings.seed)
        cells = sum(len(slide.cells) for slide in slides)
        self.can_calibrate = cells * settings.calibration_share >= fewest_calibration_cells
        share = settings.calibration_share if self.can_calibrate else 0.0
        self.training, self.calibration = hold_out(
            slides, share, calibration_square_um, settings.seed
        )
        self.earlier_nets = earlier.stored_nets() if earlier else {}
        self._full_nets: dict[str, StoredNet] = {}
        self._int8_nets: dict[str, StoredNet] = {}
        self._fit = fit

    @property
    def nets(self) -> dict[str, StoredNet]:
        """Returns the nets so far, with the 8-bit copies last.

        Their order is part of a model's identity.
        """
        return self._full_nets | self._int8_nets

    def train(self, plans: Mapping[str, Plan]) -> None:
        """Trains one stage, and adds its nets to `nets` with an 8-bit copy of each detector."""
        tasks = {name: plan for name, plan in plans.items() if not isinstance(plan, StoredNet)}
        self._fit(tasks)
        kept = {name: plan for name, plan in plans.items() if isinstance(plan, StoredNet)}
        trained = {name: export_net(task.net, task.net.spec) for name, task in tasks.items()}
        self._full_nets |= kept | trained
        for name, task in tasks.items():
            if isinstance(task, DetectionTask):
                self._int8_nets |= int8_copy(name, trained[name], task)
