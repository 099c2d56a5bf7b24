"""Defines what the training loop needs from a task: a net, a schedule and a loss per step."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from torch import Tensor, nn

from mucosa.libs.arrays import Array
from mucosa.libs.nets.config import Schedule

# It makes one pass over this worker's share of the named table, in batches of the given size.
BatchSource = Callable[[str, int], Iterable[Mapping[str, Array]]]


@dataclass(frozen=True)
class Round:
    """Describes one worker's part in the steps between two checkpoints."""

    index: int
    steps: int
    batch_size: int  # of this worker
    rng: np.random.Generator
    read_batches: BatchSource


class TrainingTask(ABC):
    """Holds a net and its schedule, and computes the losses that train it."""

    net: nn.Module
    schedule: Schedule
    # Compiling takes a minute, which only a long training on a GPU wins back.
    worth_compiling = False
    # Training stops after this many rounds without a better `validation_loss`.
    patience = 0

    @abstractmethod
    def losses(self, forward: nn.Module, training_round: Round) -> Iterator[Tensor]:
        """Yields the loss of each step of the round.

        `forward` is `net`, perhaps wrapped for several workers.
        """

    def validation_loss(self, training_round: Round) -> Tensor | None:
        """Returns the summed loss and the count of this worker's validation examples.

        A task without a validation set returns None.
        """
        return None


# It trains each task's net in place. The caller chooses where the training runs.
Fit = Callable[[Mapping[str, TrainingTask]], None]
