"""What each Ray Train worker runs: data-parallel, with a checkpoint after each round."""

import math
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cv2
import ray
import ray.train
import ray.train.torch
import torch
from tensorboardX import SummaryWriter

from mucosa.libs.arrays import Array
from mucosa.libs.io.files import Location, atomic_path, link_or_copy, write_atomic
from mucosa.libs.nets.pytorch.loop import make_optimizer, start_round, train_round
from mucosa.libs.nets.pytorch.task import Round, TrainingTask

PROGRESS, TRAINED = "progress.txt", "trained.pt"


@dataclass(frozen=True)
class TrainRun:
    tasks: Mapping[str, TrainingTask]
    folder: Location
    seed: int
    # For each table that is shuffled, how many of its rows a worker mixes at a time.
    shuffle_rows: Mapping[str, int] = field(default_factory=dict)

    def read_batches(self, table: str, batch_size: int) -> Iterable[Mapping[str, Array]]:
        """Ray gives every worker the same number of rows, so none waits for a step of another."""
        rows: Any = ray.train.get_dataset_shard(table)
        batches: Iterable[Mapping[str, Array]] = rows.iter_batches(
            batch_size=batch_size,
            drop_last=table in self.shuffle_rows,
            local_shuffle_buffer_size=self.shuffle_rows.get(table),
        )
        return batches


def train(config: dict[str, Any]) -> None:
    train_run: TrainRun = ray.get(config["course"])
    cores = ray.get_runtime_context().get_assigned_resources().get("CPU", 1)
    torch.set_num_threads(max(1, int(cores)))
    cv2.setNumThreads(1)
    saved: dict[str, Any] = {}
    if checkpoint := ray.train.get_checkpoint():
        with checkpoint.as_directory() as folder:
            saved = torch.load(Path(folder, "state.pt"), "cpu", weights_only=True)
    for name in train_run.tasks:
        _teach(train_run, name, saved)
    if ray.train.get_context().get_world_rank() == 0:
        with atomic_path(train_run.folder / TRAINED) as scratch:
            best = {name: each.get("best", each["net"]) for name, each in saved.items()}
            torch.save(best, scratch)


def _teach(train_run: TrainRun, name: str, saved: dict[str, Any]) -> None:
    context, task = ray.train.get_context(), train_run.tasks[name]
    rank, count = context.get_world_rank(), context.get_world_size()
    net = task.net.to(memory_format=torch.channels_last)
    forward: Any = ray.train.torch.prepare_model(net)
    if task.worth_compiling and ray.train.torch.get_device().type == "cuda":
        forward = torch.compile(forward)
    optimizer, rounds = make_optimizer(task), task.schedule.rounds
    state = saved.setdefault(name, {"rounds": 0, "best_loss": math.inf, "stale": 0})
    if state["rounds"]:
        net.load_state_dict(state["net"])
        optimizer.load_state_dict(state["optimizer"])

    while state["rounds"] < rounds and state["stale"] <= task.patience:
        round_ = start_round(
            task.schedule, state["rounds"], (train_run.seed, rank), count, train_run.read_batches
        )
        losses = {"loss": train_round(task, forward, optimizer, round_)}
        state.update(
            net=net.state_dict(), optimizer=optimizer.state_dict(), rounds=round_.index + 1
        )
        if (validated := _watch(task, round_)) is not None:
            losses["watched loss"] = validated
            state["stale"] += 1
            if validated < state["best_loss"]:
                best = {key: value.clone() for key, value in net.state_dict().items()}
                state.update(best=best, best_loss=validated, stale=0)
        with tempfile.TemporaryDirectory() as folder:
            if rank == 0:
                torch.save(saved, Path(folder, "state.pt"))
            ray.train.report(
                losses, ray.train.Checkpoint.from_directory(folder) if rank == 0 else None
            )
        if rank == 0:
            _log(train_run.folder, name, state["rounds"], rounds, losses)


def _watch(task: TrainingTask, round_: Round) -> float | None:
    """The same figure on every worker, so that all stop together."""
    if (totals := task.validation_loss(round_)) is None:
        return None
    torch.distributed.all_reduce(totals)
    return float(totals[0] / totals[1])


def _log(folder: Location, name: str, done: int, rounds: int, losses: Mapping[str, float]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        with SummaryWriter(scratch, filename_suffix=f".{name}.{done}") as board:
            for kind, value in losses.items():
                board.add_scalar(f"{name}/{kind.replace(' ', '_')}", value, done)
        for events in Path(scratch).iterdir():
            link_or_copy(events, folder / "tensorboard" / events.name)
    figures = ", ".join(f"{kind} {value:.3f}" for kind, value in losses.items())
    write_atomic(folder / PROGRESS, f"  {name}: round {done} of {rounds}, {figures}")
