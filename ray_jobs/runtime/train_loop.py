"""The one Ray Train loop: data-parallel, with a checkpoint after each round."""

import logging
import tempfile
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import cv2
import ray
import ray.train
import ray.train.torch
import torch

from mucosa.libs.errors import InputError, explain
from mucosa.libs.files import replacing, write_whole
from mucosa.libs.nets.lesson import Lesson
from mucosa.libs.nets.practice import make_optimizer, practise
from mucosa.ray_jobs.runtime.cluster import started_here
from mucosa.ray_jobs.runtime.console import say
from mucosa.ray_jobs.runtime.fan_out import Workers

# Beyond this, a worker's share of a batch is too small to be worth its messages.
MOST_CPU_WORKERS = 4


def fit(lessons: Mapping[str, Lesson], folder: Path, seed: int, workers: Workers) -> None:
    """Trains each net in place. Ray resumes whatever it finds in `folder`, so key that well."""
    trained = folder / "trained.pt"
    if not trained.exists():
        _run_trainer(lessons, folder, seed, workers)
    for name, state in torch.load(trained, "cpu", weights_only=True).items():
        lessons[name].net.load_state_dict(state)


def _run_trainer(lessons: Mapping[str, Lesson], folder: Path, seed: int, workers: Workers) -> None:
    logging.getLogger("ray.train").setLevel(logging.ERROR)
    trainer = ray.train.torch.TorchTrainer(
        _train,
        train_loop_config={"lessons": ray.put(dict(lessons)), "folder": folder, "seed": seed},
        scaling_config=_scaling(workers),
        run_config=ray.train.RunConfig(
            name="checkpoints",
            storage_path=str(folder),
            failure_config=ray.train.FailureConfig(max_failures=2),
            checkpoint_config=ray.train.CheckpointConfig(num_to_keep=1),
        ),
    )
    say(f"Training the {' and the '.join(lessons)}")
    finished = threading.Event()
    threading.Thread(target=_relay, args=(folder / "progress.txt", finished), daemon=True).start()
    try:
        trainer.fit()
    except ray.train.TrainingFailedError as error:
        raise InputError(explain(error, "training")) from error
    finally:
        finished.set()


def _scaling(workers: Workers) -> ray.train.ScalingConfig:
    on_gpu, cpus = workers.device == "cuda", workers.width
    gpus = int(ray.cluster_resources().get("GPU", 0))
    count = workers.compute.train_workers or (
        max(1, gpus) if on_gpu else min(cpus, MOST_CPU_WORKERS)
    )
    # Ray would wait for them forever, without a word.
    if started_here() and count > (gpus if on_gpu else cpus):
        raise InputError(f"compute.train_workers={count} is more than this machine can run")
    # On a cluster, the cores may lie on several small nodes.
    each = max(1, cpus // count) if started_here() and not on_gpu else 1
    return ray.train.ScalingConfig(
        num_workers=count, use_gpu=on_gpu, resources_per_worker={"CPU": each, "GPU": int(on_gpu)}
    )


def _relay(progress: Path, finished: threading.Event) -> None:
    """Workers' own output is mostly Ray's, so the first worker leaves a line in a file."""
    progress.unlink(missing_ok=True)
    said = ""
    while not finished.wait(0.5):
        if progress.exists() and (line := progress.read_text()) != said:
            say(said := line)


def _train(config: dict[str, Any]) -> None:
    lessons: dict[str, Lesson] = ray.get(config["lessons"])
    context = ray.train.get_context()
    rank, count = context.get_world_rank(), context.get_world_size()
    torch.set_num_threads(
        max(1, int(ray.get_runtime_context().get_assigned_resources().get("CPU", 1)))
    )
    cv2.setNumThreads(1)
    saved: dict[str, Any] = {}
    if checkpoint := ray.train.get_checkpoint():
        with checkpoint.as_directory() as folder:
            saved = torch.load(Path(folder, "state.pt"), "cpu", weights_only=True)

    for name, lesson in lessons.items():
        net = lesson.net.to(memory_format=torch.channels_last)
        forward = ray.train.torch.prepare_model(net)
        optimizer, rounds = make_optimizer(lesson), lesson.schedule.rounds
        if name in saved:
            net.load_state_dict(saved[name]["net"])
            optimizer.load_state_dict(saved[name]["optimizer"])
        for index in range(saved.get(name, {}).get("rounds", 0), rounds):
            loss = practise(lesson, forward, optimizer, index, (config["seed"], rank), count)
            saved[name] = {
                "net": net.state_dict(),
                "optimizer": optimizer.state_dict(),
                "rounds": index + 1,
            }
            with tempfile.TemporaryDirectory() as folder:
                if rank == 0:
                    torch.save(saved, Path(folder, "state.pt"))
                ray.train.report(
                    {"loss": loss},
                    ray.train.Checkpoint.from_directory(folder) if rank == 0 else None,
                )
            if rank == 0:
                line = f"  {name}: round {index + 1} of {rounds}, loss {loss:.3f}"
                write_whole(config["folder"] / "progress.txt", line)
    if rank == 0:
        with replacing(config["folder"] / "trained.pt") as scratch:
            torch.save({name: saved[name]["net"] for name in lessons}, scratch)
