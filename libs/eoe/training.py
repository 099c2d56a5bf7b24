"""Defines the losses and the augmentation with which a whole classifier is trained."""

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

TRAIN = "train"
VALIDATION = "validation"
# The recipe's batch size is for patches of this side. Larger patches come in smaller batches.
USUAL_SIDE_PX = 224
MIN_BATCH_SIZE = 4


class ClassificationTask(TrainingTask):
    """Trains a net to give each patch the label of the image that it was cut from."""

    net: ClassifierNet
    worth_compiling = True

    def __init__(
        self,
        net: ClassifierNet,
        recipe: Recipe,
        patch_counts: tuple[int, int],
        workers: int,
        *,
        validated: bool,
        random_labels: bool = False,
    ) -> None:
        """Sets the schedule and the class weights from each class's count of training patches."""
        self.net = net
        self.patience = recipe.patience
        self._recipe = recipe
        self._validated = validated
        self._random_labels = random_labels
        total = sum(patch_counts)
        scaled_size = int(recipe.batch_size * (USUAL_SIDE_PX / net.spec.side_px) ** 2)
        batch_size = min(recipe.batch_size, max(MIN_BATCH_SIZE, scaled_size), total)
        batch_size = max(2, batch_size // workers) * workers
        self.schedule = Schedule(
            steps=recipe.epochs * (total // batch_size),
            rounds=recipe.epochs,
            batch_size=batch_size,
            learning_rate=recipe.learning_rate,
        )
        # A class of larger images must not win by having more patches.
        self._class_weights = total / 2 / np.array(patch_counts, np.float32)
        if random_labels:
            self._class_weights[:] = 1

    def losses(self, forward: nn.Module, training_round: Round) -> Iterator[Tensor]:
        """Yields the mean loss of each augmented batch of one epoch."""
        forward.train()
        for batch in training_round.read_batches(TRAIN, training_round.batch_size):
            yield self._patch_losses(forward, self.augment(self._decode(batch)), batch).mean()

    def validation_loss(self, training_round: Round) -> Tensor | None:
        """Returns the summed loss and the count of this worker's validation patches, if any."""
        if not self._validated:
            return None
        self.net.eval()
        total_loss = torch.zeros((), device=self.net.mean.device)
        count = torch.zeros_like(total_loss)
        with torch.no_grad():
            for batch in training_round.read_batches(VALIDATION, training_round.batch_size):
                total_loss += self._patch_losses(self.net, self._decode(batch), batch).sum()
                count += len(batch["image"])
        return torch.stack([total_loss, count])

    def augment(self, pixels: Tensor) -> Tensor:
        """Rotates, reflects and shifts a batch, and varies its stain if the recipe asks."""
        pixels = turn_and_shift(pixels, 100 if self.net.spec.side_px >= 1000 else 20)
        return jitter_stain(pixels) if self._recipe.stain_jitter else pixels

    def _decode(self, batch: Mapping[str, Array]) -> Tensor:
        files = [torch.frombuffer(bytearray(jpeg), dtype=torch.uint8) for jpeg in batch["image"]]
        pictures = decode_jpeg(files, ImageReadMode.RGB, self.net.mean.device)
        return torch.stack([picture.permute(1, 2, 0) for picture in pictures])

    def _patch_losses(
        self, forward: nn.Module, pixels: Tensor, batch: Mapping[str, Array]
    ) -> Tensor:
        if self._random_labels:
            # The label comes from the patch's bytes, so that it is the same in every epoch.
            targets = [zlib.crc32(jpeg, self._recipe.seed) % 2 for jpeg in batch["image"]]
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
