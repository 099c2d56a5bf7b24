"""Trains a net, a round at a time. The Ray Train loop adds workers and checkpoints to this."""

import math

import numpy as np
import torch
from torch import nn

from mucosa.libs.nets.lesson import Lesson

WARM_UP_SHARE = 0.05


def make_optimizer(lesson: Lesson) -> torch.optim.Optimizer:
    return torch.optim.AdamW(lesson.net.parameters(), weight_decay=0.05, fused=True)


def practise(
    lesson: Lesson,
    forward: nn.Module,
    optimizer: torch.optim.Optimizer,
    round_index: int,
    seed: tuple[int, ...],
    workers: int = 1,
) -> float:
    """Returns the mean loss. Depends only on its arguments, so a resumed run repeats it."""
    schedule, device = lesson.schedule, lesson.net.device
    rng = np.random.default_rng([*seed, round_index])
    torch.manual_seed(int(rng.integers(1 << 31)))
    if round_index:
        lesson.review(rng)
    forward.train()
    first, last = (
        schedule.steps * each // schedule.rounds for each in (round_index, round_index + 1)
    )
    total = torch.zeros((), device=device)
    for step in range(first, last):
        done = (step + 0.5) / schedule.steps
        rate = min(done / WARM_UP_SHARE, (1 + math.cos(math.pi * done)) / 2)
        optimizer.param_groups[0]["lr"] = schedule.learning_rate * rate
        loss = lesson.loss(forward, max(2, schedule.batch_size // workers), rng)
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(forward.parameters(), 5.0)
        optimizer.step()
        total += loss.detach()
    if not total.isfinite():
        raise FloatingPointError("training diverged; lower the learning_rate")
    return float(total) / max(1, last - first)


def mixed_precision(device: torch.device) -> torch.autocast:
    """bfloat16 where the hardware has it; emulated, it is far slower than float32."""
    native = (
        torch.cuda.is_bf16_supported(including_emulation=False)
        if device.type == "cuda"
        else torch.cpu._is_avx512_bf16_supported()
    )
    return torch.autocast(device.type, torch.bfloat16, native)
