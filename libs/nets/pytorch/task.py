"""What the training loop needs to know about a net that it is to train."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from torch import Tensor, nn

from mucosa.libs.arrays import Array
from mucosa.libs.nets.config import Schedule

# One pass over this worker's share of the named table, in batches of the given size.
BatchSource = Callable[[str, int], Iterable[Mapping[str, Array]]]


@dataclass(frozen=True)
class Round:
    index: int
    steps: int
    batch_size: int  # of this worker
    rng: np.random.Generator
    read_batches: BatchSource


class TrainingTask(ABC):
    net: nn.Module
    schedule: Schedule
    # Compiling takes a minute, which only a long training on a GPU wins back.
    worth_compiling = False
    # Rounds without a better `validation_loss` after which training stops.
    patience = 0

    @abstractmethod
    def losses(self, forward: nn.Module, round_: Round) -> Iterator[Tensor]:
        """One per step. `forward` is `net`, perhaps wrapped for several workers."""

    def validation_loss(self, round_: Round) -> Tensor | None:
        """The summed loss and the count of this worker's examples that are not trained on."""
        return None


# Trains each lesson's net in place, wherever the caller likes.
Fit = Callable[[Mapping[str, TrainingTask]], None]
