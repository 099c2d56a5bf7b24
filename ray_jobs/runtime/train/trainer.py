"""Runs the training loop on the cluster with Ray Train, and loads the trained weights."""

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
from mucosa.ray_jobs.runtime.train.loop import PROGRESS_FILE, TRAINED_FILE, TrainRun, train
from mucosa.ray_jobs.runtime.workers.base import Workers

# Beyond this, a worker's share of a batch is too small to repay the communication.
MAX_CPU_WORKERS = 4


def fit(
    train_run: TrainRun,
    scaling: ray.train.ScalingConfig,
    tables: Mapping[str, ray.data.Dataset] | None = None,
) -> None:
    """Trains each task's net in place.

    It resumes or reuses whatever is in the run's folder, so that folder's name must change whenever
    the data or the settings do.
    """
    if not (train_run.folder / TRAINED_FILE).exists():
        _run_trainer(train_run, scaling, dict(tables or {}))
    trained = io.BytesIO((train_run.folder / TRAINED_FILE).read_bytes())
    for name, state in torch.load(trained, "cpu", weights_only=True).items():
        train_run.tasks[name].net.load_state_dict(state)


def max_concurrent_runs(workers: Workers) -> int:
    """Returns how many training runs fit side by side.

    That wastes less than spreading each run over all the workers.
    """
    slots = (
        int(ray.cluster_resources().get("GPU", 0))
        if workers.device == "cuda"
        else workers.parallelism
    )
    return max(1, slots // (workers.compute.train_workers or 1))


def scaling_for(workers: Workers, runs_at_once: int = 1) -> ray.train.ScalingConfig:
    """Returns the workers and resources for one of `runs_at_once` concurrent training runs."""
    on_gpu = workers.device == "cuda"
    cpus_per_run = max(1, workers.parallelism // runs_at_once)
    gpus = int(ray.cluster_resources().get("GPU", 0))
    worker_count = workers.compute.train_workers or (
        max(1, gpus // runs_at_once) if on_gpu else min(cpus_per_run, MAX_CPU_WORKERS)
    )
    available = gpus if on_gpu else workers.parallelism
    # Ray would wait silently and forever for workers that cannot be placed.
    if started_here() and worker_count > available:
        raise InputError(
            f"compute.train_workers={worker_count} needs as many {'GPUs' if on_gpu else 'CPUs'}, "
            f"and this machine has {available}"
        )
    # On a cluster, the cores may lie on several small nodes.
    cpus_per_worker = max(1, cpus_per_run // worker_count) if started_here() else 1
    return ray.train.ScalingConfig(
        num_workers=worker_count,
        use_gpu=on_gpu,
        resources_per_worker={"CPU": cpus_per_worker, "GPU": 1 if on_gpu else 0},
    )


def _run_trainer(
    train_run: TrainRun, scaling: ray.train.ScalingConfig, tables: dict[str, ray.data.Dataset]
) -> None:
    logging.getLogger("ray.train").setLevel(logging.ERROR)
    # After a round, the workers wait for Ray's next health check, by default 2 s away.
    os.environ.setdefault("RAY_TRAIN_HEALTH_CHECK_INTERVAL_S", "0.25")
    folder = train_run.folder
    trainer = ray.train.torch.TorchTrainer(
        train,
        train_loop_config={"train_run": ray.put(train_run)},
        scaling_config=scaling,
        datasets={**tables},
        run_config=ray.train.RunConfig(
            name="checkpoints",
            storage_path=UPath(folder).path,
            # Ray's own file system for a URL would not use fsspec's settings and credentials.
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
        target=_relay_progress, args=(train_run.folder / PROGRESS_FILE, finished), daemon=True
    ).start()
    try:
        trainer.fit()
    except ray.train.TrainingFailedError as error:
        causes = getattr(error, "worker_failures", {}).values()
        raise InputError(explain(next(iter(causes), error), "the training")) from error
    finally:
        finished.set()


def _relay_progress(progress: Location, finished: threading.Event) -> None:
    """Logs each new line that rank 0 leaves in the progress file, until `finished` is set.

    The workers' own output is not shown, since most of it is Ray's.
    """
    progress.unlink(missing_ok=True)
    last_line = ""
    while not finished.wait(0.2):
        # The file may not exist yet, or its storage may be unreachable.
        with contextlib.suppress(Exception):
            line = progress.read_text()
            if line != last_line:
                last_line = line
                log_lines(line)
