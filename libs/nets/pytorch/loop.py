"""Trains a net, a round at a time. The Ray Train loop adds workers and checkpoints to this."""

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
    net, by_rate = task.net, defaultdict(list)
    for name, parameter in net.named_parameters():
        by_rate[net.rate_of(name) if isinstance(net, TransformerNet) else 1.0].append(parameter)
    groups = [{"params": parameters, "share": rate} for rate, parameters in by_rate.items()]
    return torch.optim.AdamW(groups, weight_decay=0.05, fused=True)


def start_round(
    schedule: Schedule, index: int, seed: tuple[int, ...], workers: int, read_batches: BatchSource
) -> Round:
    """Depends only on its arguments, so a resumed run draws the same numbers."""
    rng = np.random.default_rng([*seed, index])
    torch.manual_seed(int(rng.integers(1 << 31)))
    steps = _steps_before(schedule, index + 1) - _steps_before(schedule, index)
    return Round(index, steps, max(2, schedule.batch_size // workers), rng, read_batches)


def train_round(
    task: TrainingTask, forward: nn.Module, optimizer: torch.optim.Optimizer, round_: Round
) -> float:
    """Returns the mean loss."""
    schedule, losses = task.schedule, []
    for step, loss in enumerate(
        task.losses(forward, round_), _steps_before(schedule, round_.index)
    ):
        done = min(1.0, (step + 0.5) / schedule.steps)
        rate = min(done / WARM_UP_SHARE, (1 + math.cos(math.pi * done)) / 2)
        for group in optimizer.param_groups:
            group["lr"] = schedule.learning_rate * rate * group["share"]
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
    """bfloat16 where the hardware has it; emulated, it is far slower than float32."""
    native = (
        torch.cuda.is_bf16_supported(including_emulation=False)
        if device.type == "cuda"
        else torch.cpu._is_avx512_bf16_supported()
    )
    return torch.autocast(device.type, torch.bfloat16, native)
