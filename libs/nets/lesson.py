"""What the training loop needs to know about a net that it is to train."""

from typing import Protocol

import numpy as np
from torch import Tensor, nn

from mucosa.libs.nets.dense import DenseNet
from mucosa.libs.nets.schedule import Schedule


class Lesson(Protocol):
    net: DenseNet
    schedule: Schedule

    def review(self, rng: np.random.Generator) -> None:
        """Called between rounds, to choose what to practise next."""

    def loss(self, forward: nn.Module, batch_size: int, rng: np.random.Generator) -> Tensor:
        """The loss on a fresh batch. `forward` is `net`, perhaps wrapped for several workers."""
