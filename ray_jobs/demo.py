"""Implements `mucosa demo`, which runs the commands on simulated cohorts."""

import sys
from collections.abc import Iterator
from pathlib import Path

from mucosa.conf.schema import Demo
from mucosa.libs.eoe import simulation as eoe_simulation
from mucosa.libs.eos import simulation as eos_simulation
from mucosa.libs.errors import InputError
from mucosa.libs.hca import simulation as hca_simulation
from mucosa.libs.io.files import to_local_path
from mucosa.libs.mrna import simulation as mrna_simulation
from mucosa.ray_jobs.cli import main
from mucosa.ray_jobs.runtime.cluster import ray_cluster
from mucosa.ray_jobs.runtime.command import INTERRUPTED, NOT_STARTED, execute
from mucosa.ray_jobs.runtime.console import log_lines
from mucosa.ray_jobs.runtime.output import open_output

IMAGE_NOTICE = "description=simulated cartoons, which are no evidence of accuracy"
COARSE_SCALES = "segmenter.mpp=3", "verifier.mpp=0.7"
MRNA_NOTICE = (
    "description=a simulated cohort, which is no evidence of accuracy: its EoE fold changes are "
    "published ones (GEO GSE58640), and its GERD and IGHE-high groups are invented"
)


def run(config: Demo) -> int:
    """Runs each step into a subfolder of `out=`, and returns the worst exit status."""
    compute = [f"compute.{key}={value}" for key, value in config.compute if value is not None]
    statuses = {}
    with open_output(config, (), None) as output, ray_cluster(config.compute.cpus):
        for command, *keys in _steps(to_local_path(config.out, "out"), config.seed):
            log_lines(f"\n== mucosa {command}")
            step = command.replace(" ", "-")
            statuses[step] = main(
                [*command.split(), f"out={output.folder / step}", *keys, *compute]
            )
            if statuses[step] == INTERRUPTED:
                return INTERRUPTED
            if statuses[step] == NOT_STARTED:
                raise InputError(f"the demo stopped at `mucosa {command}`")
        log_lines("\nDone. This page links all the reports.")
        output.finish({"simulated": True, "exit_statuses": statuses})
    return max(statuses.values())


def _steps(out: Path, seed: int) -> Iterator[tuple[str, ...]]:
    """Yields each command with its keys, and simulates each cohort just before its first use."""
    cohorts = out / f"cohorts-{seed}"
    seeded = f"seed={seed}"

    data = f"data={hca_simulation.write_cohort(cohorts / 'hca', seed)}"
    model = f"model={out / 'hca-train'}"
    nets = _small_nets(240, "proposer", "verifier")
    yield "slides inspect", data
    yield "hca train", data, seeded, IMAGE_NOTICE, *nets, *COARSE_SCALES
    yield "hca search", data, model
    yield "hca evaluate", data, model

    data = f"data={eos_simulation.write_cohort(cohorts / 'eos', seed)}"
    model = f"model={out / 'eos-train'}"
    yield "eos train", data, seeded, IMAGE_NOTICE, *_small_nets(120, "detector")
    yield "eos count", data, model
    yield "eos evaluate", data, model

    data = f"data={eoe_simulation.write_cohort(cohorts / 'eoe', 'global', 20, seed)}"
    model = f"model={out / 'eoe-train'}"
    tiles = f"tiles={out / 'eoe-tiles'}"
    small_net = "backbone=test_resnet", "weights=none", "epochs=6", "learning_rate=0.005"
    yield "eoe tiles", data
    yield (
        "eoe train",
        data,
        tiles,
        seeded,
        IMAGE_NOTICE,
        *small_net,
        "batch_size=8",
        "stain_jitter=false",
    )
    yield "eoe predict", data, model
    yield "eoe evaluate", data, model

    manifest, therapy = mrna_simulation.write_cohort(cohorts / "mrna", seed)
    data = f"data={manifest}"
    model = f"model={out / 'mrna-train'}"
    yield "mrna normalize", data
    yield "mrna train", data, seeded, MRNA_NOTICE, "repeats=0"
    yield "mrna score", f"data={therapy}", model
    yield "mrna evaluate", data, model, seeded, "repeats=2", "clinical=[peak_count]"


def _small_nets(steps: int, *detectors: str) -> list[str]:
    """Returns the keys for small nets that start from random weights.

    Synthetic slides need no more, and nothing is downloaded.
    """
    shared = "backbone=mobilenetv4_conv_small", "weights=none", "rounds=2", "learning_rate=0.005"
    return [
        *(
            f"{net}.{key}"
            for net in ("segmenter", *detectors)
            for key in (*shared, f"steps={steps}")
        ),
        *(f"{net}.crop_px=64" for net in detectors),
        "segmenter.crop_px=128",
        "segmenter.batch_size=12",
    ]


if __name__ == "__main__":
    sys.exit(execute(Demo, run, sys.argv[1:]))
