"""Teaches a net the label of the image that each patch was cut from."""

import zlib
from collections.abc import Iterator, Mapping

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.io import ImageReadMode, decode_jpeg

from mucosa.libs.arrays import Array
from mucosa.libs.eoe.settings import Recipe
from mucosa.libs.nets.config import Schedule
from mucosa.libs.nets.pytorch.augment import jitter_stain, turn_and_shift
from mucosa.libs.nets.pytorch.classifier import ClassifierNet
from mucosa.libs.nets.pytorch.loop import mixed_precision
from mucosa.libs.nets.pytorch.task import Round, TrainingTask

TRAIN, VALIDATION = "train", "watch"
USUAL_SIDE_PX, SMALLEST_BATCH = 224, 4


class ClassificationTask(TrainingTask):
    net: ClassifierNet
    worth_compiling = True

    def __init__(
        self,
        net: ClassifierNet,
        recipe: Recipe,
        patches: tuple[int, int],
        workers: int,
        *,
        validated: bool,
        random_labels: bool = False,
    ) -> None:
        """`patches` counts those of each class that are trained on."""
        self.net, self.patience = net, recipe.patience
        self._recipe, self._watched, self._random_labels = recipe, validated, random_labels
        fitting = int(recipe.batch_size * (USUAL_SIDE_PX / net.spec.side_px) ** 2)
        batch_size = min(recipe.batch_size, max(SMALLEST_BATCH, fitting), sum(patches))
        batch_size = max(2, batch_size // workers) * workers
        self.schedule = Schedule(
            steps=recipe.epochs * (sum(patches) // batch_size),
            rounds=recipe.epochs,
            batch_size=batch_size,
            learning_rate=recipe.learning_rate,
        )
        # A class of larger images must not win by having more patches.
        self._class_weights = sum(patches) / 2 / np.array(patches, np.float32)
        if random_labels:
            self._class_weights[:] = 1

    def losses(self, forward: nn.Module, round_: Round) -> Iterator[Tensor]:
        forward.train()
        for batch in round_.read_batches(TRAIN, round_.batch_size):
            yield self._errors(forward, self.augment(self._pixels(batch)), batch).mean()

    def validation_loss(self, round_: Round) -> Tensor | None:
        if not self._watched:
            return None
        self.net.eval()
        totals = torch.zeros(2, device=self.net.mean.device)
        with torch.no_grad():
            for batch in round_.read_batches(VALIDATION, round_.batch_size):
                totals[0] += self._errors(self.net, self._pixels(batch), batch).sum()
                totals[1] += len(batch["image"])
        return totals

    def augment(self, pixels: Tensor) -> Tensor:
        pixels = turn_and_shift(pixels, 100 if self.net.spec.side_px >= 1000 else 20)
        return jitter_stain(pixels) if self._recipe.stain_jitter else pixels

    def _pixels(self, batch: Mapping[str, Array]) -> Tensor:
        files = [torch.frombuffer(bytearray(each), dtype=torch.uint8) for each in batch["image"]]
        pictures = decode_jpeg(files, ImageReadMode.RGB, self.net.mean.device)
        return torch.stack([picture.permute(1, 2, 0) for picture in pictures])

    def _errors(self, forward: nn.Module, pixels: Tensor, batch: Mapping[str, Array]) -> Tensor:
        if self._random_labels:
            # From its bytes, so that a patch keeps its label from epoch to epoch.
            targets = [zlib.crc32(each, self._recipe.seed) % 2 for each in batch["image"]]
        else:
            targets = [self.net.spec.classes.index(label) for label in batch["label"]]
        with mixed_precision(pixels.device):
            logits = forward(pixels)
        return functional.cross_entropy(
            logits.float(),
            torch.tensor(targets, device=pixels.device),
            torch.tensor(self._class_weights, device=pixels.device),
            reduction="none",
        )
