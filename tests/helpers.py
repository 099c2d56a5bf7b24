"""Generates slides, damages them, and runs commands for the tests."""

import json
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import tifffile

from mucosa.libs.annotations import geojson_text
from mucosa.libs.manifest import ManifestEntry, Specimen
from mucosa.ray_jobs.cli import main

COMMAND = str(Path(sys.executable).with_name("mucosa"))
GLASS = 243


def fit_in_process(task, seed=0, read_batches=None):
    """Trains without Ray Train, which takes long to start."""
    from mucosa.libs.nets.pytorch.loop import make_optimizer, start_round, train_round

    optimizer = make_optimizer(task)
    for index in range(task.schedule.rounds):
        training_round = start_round(task.schedule, index, (seed,), 1, read_batches)
        train_round(task, task.net, optimizer, training_round)


def run_command(*words, **options):
    return subprocess.run([COMMAND, *words], capture_output=True, text=True, **options)


def summary_of(out):
    return json.loads(Path(out, "summary.json").read_text())


def run_job(command, out, **keys):
    """Runs a command in this process, and returns its exit status and its summary."""
    status = main([*command.split(), f"out={out}", *(f"{k}={v}" for k, v in keys.items())])
    return status, summary_of(out) if Path(out, "summary.json").exists() else None


def tissue(height=600, width=800, seed=0, grain=2.0):
    """Returns pink and purple mottling."""
    rng = np.random.default_rng(seed)
    noise = cv2.GaussianBlur(rng.normal(size=(height, width)), (0, 0), grain)
    amount = np.clip(0.5 + 0.2 * noise / noise.std(), 0, 1)[..., None]
    return ((1 - amount) * (240, 175, 210) + amount * (130, 70, 160)).astype(np.uint8)


def epithelium(side, eosinophils):
    """Returns a cartoon at 0.5 µm/px that the eosinophil starter takes for squamous epithelium."""
    rng = np.random.default_rng(0)
    grain = rng.integers(-12, 12, (side, side, 1))
    pixels = (grain + np.array([215, 160, 205])).astype(np.uint8)
    nucleus = 85, 45, 125
    for centre in rng.integers(side, size=(side**2 // 1000, 2)).tolist():
        cv2.ellipse(pixels, centre, (5, 4), rng.uniform(0, 180), 0, 360, nucleus, cv2.FILLED)
    for x, y in eosinophils:
        cv2.circle(pixels, (x, y), 10, (230, 50, 80), cv2.FILLED)
        for lobe in (-4, 4):
            cv2.circle(pixels, (x + lobe, y), 3, nucleus, cv2.FILLED)
    return pixels


def write_tiff(path, pixels, mpp=0.5, **options):
    scale = {"resolution": (1e4 / mpp,) * 2, "resolutionunit": "CENTIMETER"} if mpp else {}
    tifffile.imwrite(path, pixels, **{"metadata": None, **scale, **options})
    return path


def spoil_tile(path, x, y, how="zeroed", level=0):
    with tifffile.TiffFile(path) as tiff:
        page = tiff.pages[level]
        index = y // page.tilelength * page.chunked[1] + x // page.tilewidth
        start = page.dataoffsets[index]
        size = page.databytecounts[index]
    # The tile is zeroed between these thirds of its bytes.
    first, last = {"zeroed": (0, 3), "cut short": (2, 3), "holed": (1, 2)}[how]
    with Path(path).open("r+b") as file:
        file.seek(start + size * first // 3)
        file.write(bytes(size * last // 3 - size * first // 3))


def difference(first, second):
    return np.abs(first.astype(int) - second).mean()


def annotated(path, shapes, **fields):
    annotations = path.with_suffix(".geojson")
    annotations.write_text(geojson_text(shapes))
    fields = {"patient": "p", "specimen": Specimen("c", "s"), **fields}
    return ManifestEntry(path.name, path, annotations=annotations, **fields)
