"""Trains a net, one round at a time.

The Ray Train loop adds workers and checkpoints to this.
"""

import math
from collections import defaultdict

import numpy as np
import torch
from torch import nn

from mucosa.libs.errors import InputError
from mucosa.libs.nets.config import Schedule
from mucosa.libs.nets.pytorch.task import BatchSource, Round, TrainingTask
from mucosa.libs.nets.pytorch.transformer import TransformerNet

WARM_UP_SHARE = 0.05


def make_optimizer(task: TrainingTask) -> torch.optim.Optimizer:
    """Returns AdamW for the task's net, with each group's `share` of the learning rate."""
    by_scale = defaultdict(list)
    for name, parameter in task.net.named_parameters():
        scale = task.net.lr_scale(name) if isinstance(task.net, TransformerNet) else 1.0
        by_scale[scale].append(parameter)
    groups = [{"params": parameters, "share": scale} for scale, parameters in by_scale.items()]
    return torch.optim.AdamW(groups, weight_decay=0.05, fused=True)


def start_round(
    schedule: Schedule, index: int, seed: tuple[int, ...], workers: int, read_batches: BatchSource
) -> Round:
    """Seeds torch, and returns the round with this index for one of `workers` workers.

    The random numbers depend only on the arguments, so a resumed run draws the same ones.
    """
    rng = np.random.default_rng([*seed, index])
    torch.manual_seed(int(rng.integers(1 << 31)))
    steps = _steps_before(schedule, index + 1) - _steps_before(schedule, index)
    return Round(index, steps, max(2, schedule.batch_size // workers), rng, read_batches)


def train_round(
    task: TrainingTask, forward: nn.Module, optimizer: torch.optim.Optimizer, training_round: Round
) -> float:
    """Takes one round's optimizer steps, and returns their mean loss.

    Over the whole schedule, the learning rate warms up linearly and then falls along a cosine.
    """
    schedule = task.schedule
    first_step = _steps_before(schedule, training_round.index)
    losses = []
    for step, loss in enumerate(task.losses(forward, training_round), first_step):
        progress = min(1.0, (step + 0.5) / schedule.steps)
        lr_factor = min(progress / WARM_UP_SHARE, (1 + math.cos(math.pi * progress)) / 2)
        for group in optimizer.param_groups:
            group["lr"] = schedule.learning_rate * lr_factor * group["share"]
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(forward.parameters(), 5.0)
        optimizer.step()
        losses.append(loss.detach())
    mean = float(sum(losses)) / max(1, len(losses))
    if not math.isfinite(mean):
        raise InputError("training diverged; lower the learning_rate")
    return mean


def _steps_before(schedule: Schedule, round_index: int) -> int:
    return schedule.steps * round_index // schedule.rounds


def mixed_precision(device: torch.device) -> torch.autocast:
    """Returns a context that computes in bfloat16, if the hardware has it.

    Emulated bfloat16 is far slower than float32.
    """
    native = (
        torch.cuda.is_bf16_supported(including_emulation=False)
        if device.type == "cuda"
        else torch.cpu._is_avx512_bf16_supported()
    )
    return torch.autocast(device.type, torch.bfloat16, native)
