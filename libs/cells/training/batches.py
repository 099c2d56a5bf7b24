"""Loads batches of training crops, and runs nets on them.

When the net is on a GPU, other processes draw the batches ahead of time.
"""

import multiprocessing
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

from mucosa.libs.arrays import Array
from mucosa.libs.nets.pytorch.augment import dull_hues, jitter_focus, jitter_stain
from mucosa.libs.nets.pytorch.loop import mixed_precision
from mucosa.libs.nets.pytorch.task import Round

# It returns the pixels and targets of that many crops. It must be picklable, and hold no net.
DrawBatch = Callable[[int, np.random.Generator], tuple[Array, ...]]


@dataclass(frozen=True)
class _Batches(Dataset[tuple[Array, ...]]):
    """Draws one batch for each step.

    Each step has a seed of its own, so the batches do not depend on which process draws them.
    """

    draw: DrawBatch
    batch_size: int
    seeds: Array

    def __len__(self) -> int:
        return len(self.seeds)

    def __getitem__(self, step: int) -> tuple[Array, ...]:
        return self.draw(self.batch_size, np.random.default_rng(self.seeds[step]))


def load_batches(draw: DrawBatch, training_round: Round, net: nn.Module) -> Iterator[list[Tensor]]:
    """Yields a batch for each step of the round, on the net's device."""
    device = next(net.parameters()).device
    # A GPU leaves all but one of torch's threads idle, and their cores can draw crops.
    workers = torch.get_num_threads() - 1 if device.type == "cuda" else 0
    for batch in data_loader(draw, training_round, workers):
        yield [tensor.to(device, non_blocking=True) for tensor in batch]


def data_loader(
    draw: DrawBatch, training_round: Round, workers: int
) -> DataLoader[tuple[Array, ...]]:
    """Returns a loader of the round's batches. With no `workers`, this process draws them."""
    # Connections to remote slides would not survive a plain fork.
    context = multiprocessing.get_context("forkserver")
    # The slow imports are then made once, and not by every worker in every round.
    context.set_forkserver_preload([__name__, "timm"])
    seeds = training_round.rng.integers(1 << 62, size=training_round.steps)
    return DataLoader(
        _Batches(draw, training_round.batch_size, seeds),
        batch_size=None,
        num_workers=workers,
        multiprocessing_context=context if workers else None,
        worker_init_fn=_use_one_thread,
    )


def _use_one_thread(_: int) -> None:
    cv2.setNumThreads(1)


def augmented(pixels: Tensor, dulled_share: float) -> Tensor:
    """Returns the crops with their stain and focus jittered, and `dulled_share` of them dulled."""
    if dulled_share:
        pixels = dull_hues(pixels, dulled_share)
    return jitter_focus(jitter_stain(pixels))


def logits_of(forward: nn.Module, pixels: Tensor) -> Tensor:
    """Runs a net in mixed precision, and returns its logits as 32-bit floats."""
    with mixed_precision(pixels.device):
        logits: Tensor = forward(pixels)
    return logits.float()


@torch.no_grad()
def teacher_logits(teacher: nn.Module, pixels: Tensor) -> Tensor:
    """Returns a teacher's logits, in evaluation mode and without gradients."""
    return logits_of(teacher.to(pixels.device).eval(), pixels)
