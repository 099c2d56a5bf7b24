"""Defines the data-parallel loop of each Ray Train worker, with a checkpoint after each round."""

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

PROGRESS_FILE = "progress.txt"
TRAINED_FILE = "trained.pt"


@dataclass(frozen=True)
class TrainRun:
    """Holds the tasks to train, by name, and the folder for their checkpoints and weights."""

    tasks: Mapping[str, TrainingTask]
    folder: Location
    seed: int
    # This gives the size of a worker's shuffle buffer, in rows, for each table that is shuffled.
    shuffle_rows: Mapping[str, int] = field(default_factory=dict)

    def read_batches(self, table: str, batch_size: int) -> Iterable[Mapping[str, Array]]:
        """Returns one pass over this worker's shard of a table.

        Ray gives every worker the same number of rows, so none waits for a step of another.
        """
        rows: Any = ray.train.get_dataset_shard(table)
        batches: Iterable[Mapping[str, Array]] = rows.iter_batches(
            batch_size=batch_size,
            drop_last=table in self.shuffle_rows,
            local_shuffle_buffer_size=self.shuffle_rows.get(table),
        )
        return batches


def train(config: dict[str, Any]) -> None:
    """Trains each net in turn on this worker, and resumes from the checkpoint if there is one.

    At the end, rank 0 saves each net's best weights, or its last if it has no validation.
    """
    train_run: TrainRun = ray.get(config["train_run"])
    cores = ray.get_runtime_context().get_assigned_resources().get("CPU", 1)
    torch.set_num_threads(max(1, int(cores)))
    cv2.setNumThreads(1)
    saved: dict[str, Any] = {}
    if checkpoint := ray.train.get_checkpoint():
        with checkpoint.as_directory() as folder:
            saved = torch.load(Path(folder, "state.pt"), "cpu", weights_only=True)
    for name in train_run.tasks:
        _train_net(train_run, name, saved)
    if ray.train.get_context().get_world_rank() == 0:
        with atomic_path(train_run.folder / TRAINED_FILE) as scratch:
            best = {name: state.get("best", state["net"]) for name, state in saved.items()}
            torch.save(best, scratch)


def _train_net(train_run: TrainRun, name: str, saved: dict[str, Any]) -> None:
    """Trains one net to its last round or an early stop, and keeps its state in `saved[name]`."""
    task = train_run.tasks[name]
    rank = ray.train.get_context().get_world_rank()
    world_size = ray.train.get_context().get_world_size()
    net = task.net.to(memory_format=torch.channels_last)
    forward: Any = ray.train.torch.prepare_model(net)
    if task.worth_compiling and ray.train.torch.get_device().type == "cuda":
        forward = torch.compile(forward)
    optimizer = make_optimizer(task)
    rounds = task.schedule.rounds
    # "stale" counts the rounds since the validation loss last improved.
    state = saved.setdefault(name, {"rounds": 0, "best_loss": math.inf, "stale": 0})
    if state["rounds"]:
        net.load_state_dict(state["net"])
        optimizer.load_state_dict(state["optimizer"])

    while state["rounds"] < rounds and state["stale"] <= task.patience:
        training_round = start_round(
            task.schedule,
            state["rounds"],
            (train_run.seed, rank),
            world_size,
            train_run.read_batches,
        )
        losses = {"loss": train_round(task, forward, optimizer, training_round)}
        state.update(
            net=net.state_dict(), optimizer=optimizer.state_dict(), rounds=training_round.index + 1
        )
        validation_loss = _validate(task, training_round)
        if validation_loss is not None:
            losses["watched loss"] = validation_loss
            state["stale"] += 1
            if validation_loss < state["best_loss"]:
                best = {key: value.clone() for key, value in net.state_dict().items()}
                state.update(best=best, best_loss=validation_loss, stale=0)
        with tempfile.TemporaryDirectory() as folder:
            if rank == 0:
                torch.save(saved, Path(folder, "state.pt"))
            ray.train.report(
                losses, ray.train.Checkpoint.from_directory(folder) if rank == 0 else None
            )
        if rank == 0:
            _log_round(train_run.folder, name, state["rounds"], rounds, losses)


def _validate(task: TrainingTask, training_round: Round) -> float | None:
    """Returns the mean validation loss over all the workers, so that they stop together."""
    totals = task.validation_loss(training_round)
    if totals is None:
        return None
    torch.distributed.all_reduce(totals)
    loss_sum, example_count = totals
    return float(loss_sum / example_count)


def _log_round(
    folder: Location, name: str, done: int, rounds: int, losses: Mapping[str, float]
) -> None:
    """Writes a round's losses for TensorBoard, and a line for the driver to show."""
    with tempfile.TemporaryDirectory() as scratch:
        with SummaryWriter(scratch, filename_suffix=f".{name}.{done}") as writer:
            for kind, value in losses.items():
                writer.add_scalar(f"{name}/{kind.replace(' ', '_')}", value, done)
        for events in Path(scratch).iterdir():
            link_or_copy(events, folder / "tensorboard" / events.name)
    metrics = ", ".join(f"{kind} {value:.3f}" for kind, value in losses.items())
    write_atomic(folder / PROGRESS_FILE, f"  {name}: round {done} of {rounds}, {metrics}")
