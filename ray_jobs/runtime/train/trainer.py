"""Starts the one Train loop on the cluster, and takes its weights back."""

import contextlib
import io
import logging
import os
import threading
from collections.abc import Mapping
from pathlib import Path

import ray
import ray.data
import ray.train
import ray.train.torch
import torch
from pyarrow.fs import FSSpecHandler, PyFileSystem
from upath import UPath

from mucosa.libs.errors import InputError, explain
from mucosa.libs.io.files import Location
from mucosa.ray_jobs.runtime.cluster import started_here
from mucosa.ray_jobs.runtime.console import log_lines
from mucosa.ray_jobs.runtime.train.loop import PROGRESS, TRAINED, TrainRun, train
from mucosa.ray_jobs.runtime.workers.base import Workers

# Beyond this, a worker's share of a batch is too small to be worth its messages.
MOST_CPU_WORKERS = 4


def fit(
    train_run: TrainRun,
    scaling: ray.train.ScalingConfig,
    tables: Mapping[str, ray.data.Dataset] | None = None,
) -> None:
    """Trains each net in place. Ray resumes what it finds in the course's folder: key that well."""
    if not (train_run.folder / TRAINED).exists():
        _run_trainer(train_run, scaling, dict(tables or {}))
    trained = io.BytesIO((train_run.folder / TRAINED).read_bytes())
    for name, state in torch.load(trained, "cpu", weights_only=True).items():
        train_run.tasks[name].net.load_state_dict(state)


def room_for_runs(workers: Workers) -> int:
    """How many trainings can go side by side. That wastes less than spreading each one."""
    places = (
        int(ray.cluster_resources().get("GPU", 0))
        if workers.device == "cuda"
        else workers.parallelism
    )
    return max(1, places // (workers.compute.train_workers or 1))


def scaling_for(workers: Workers, runs_at_once: int = 1) -> ray.train.ScalingConfig:
    on_gpu, cpus = workers.device == "cuda", max(1, workers.parallelism // runs_at_once)
    gpus = int(ray.cluster_resources().get("GPU", 0))
    count = workers.compute.train_workers or (
        max(1, gpus // runs_at_once) if on_gpu else min(cpus, MOST_CPU_WORKERS)
    )
    # Ray would wait for them forever, without a word.
    if started_here() and count > (room := gpus if on_gpu else workers.parallelism):
        raise InputError(
            f"compute.train_workers={count} needs as many {'GPUs' if on_gpu else 'CPUs'}, "
            f"and this machine has {room}"
        )
    # On a cluster, the cores may lie on several small nodes.
    each = max(1, cpus // count) if started_here() else 1
    return ray.train.ScalingConfig(
        num_workers=count, use_gpu=on_gpu, resources_per_worker={"CPU": each, "GPU": int(on_gpu)}
    )


def _run_trainer(
    train_run: TrainRun, scaling: ray.train.ScalingConfig, tables: dict[str, ray.data.Dataset]
) -> None:
    logging.getLogger("ray.train").setLevel(logging.ERROR)
    # After a round, the workers wait for Ray's next look at them, by default 2 s away.
    os.environ.setdefault("RAY_TRAIN_HEALTH_CHECK_INTERVAL_S", "0.25")
    folder = train_run.folder
    trainer = ray.train.torch.TorchTrainer(
        train,
        train_loop_config={"course": ray.put(train_run)},
        scaling_config=scaling,
        datasets={**tables},
        run_config=ray.train.RunConfig(
            name="checkpoints",
            storage_path=UPath(folder).path,
            # Ray's own way to a URL would take other settings and credentials than all the rest.
            storage_filesystem=None
            if isinstance(folder, Path)
            else PyFileSystem(FSSpecHandler(folder.fs)),
            failure_config=ray.train.FailureConfig(max_failures=5),
            checkpoint_config=ray.train.CheckpointConfig(num_to_keep=1),
        ),
    )
    log_lines(f"Training the {' and the '.join(train_run.tasks)}")
    finished = threading.Event()
    threading.Thread(
        target=_relay, args=(train_run.folder / PROGRESS, finished), daemon=True
    ).start()
    try:
        trainer.fit()
    except ray.train.TrainingFailedError as error:
        causes = getattr(error, "worker_failures", {}).values()
        raise InputError(explain(next(iter(causes), error), "the training")) from error
    finally:
        finished.set()


def _relay(progress: Location, finished: threading.Event) -> None:
    """Workers' own output is mostly Ray's, so the first worker leaves a line in a file."""
    progress.unlink(missing_ok=True)
    said = ""
    while not finished.wait(0.2):
        with contextlib.suppress(Exception):  # it is not there yet, or its storage is away
            if (line := progress.read_text()) != said:
                log_lines(said := line)
