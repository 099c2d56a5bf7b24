"""Runs `mucosa eoe predict`, which classifies images."""

import sys
import time
from collections import Counter

import pandas as pd

from mucosa.conf.schema import EoePredict
from mucosa.libs.eoe.model import Classifier
from mucosa.libs.eoe.pictures import heat_map
from mucosa.libs.eoe.voting import Prediction
from mucosa.libs.io.files import file_name_for, write_atomic
from mucosa.libs.io.tables import csv_text
from mucosa.libs.manifest import read_manifest
from mucosa.libs.reports.page import MAX_ILLUSTRATED
from mucosa.libs.status import Status
from mucosa.ray_jobs.runtime.cache import SlideCache
from mucosa.ray_jobs.runtime.command import ALL_DONE, SOME_FAILED, execute
from mucosa.ray_jobs.runtime.console import log_lines
from mucosa.ray_jobs.runtime.inputs import inputs_fingerprint, split_by_stain
from mucosa.ray_jobs.runtime.output import open_output
from mucosa.ray_jobs.runtime.workers.start import StartWorkers, start_workers
from mucosa.ray_jobs.steps.eoe_scoring import score_images


def run(config: EoePredict, start: StartWorkers = start_workers) -> int:
    """Writes each image's prediction and heat map, and returns the exit status."""
    listed = read_manifest(config.data)
    model = Classifier.load(config.model)
    entries, left_out = split_by_stain(listed)
    identity = model.scorer(config).identity
    with (
        open_output(
            config, ("predictions.csv", "heat_maps"), (inputs_fingerprint(listed), identity)
        ) as output,
        start(output, entries) as workers,
    ):
        scorer = model.on(workers.device).scorer(config)
        started = time.perf_counter()
        cache = SlideCache(workers, output.work, config.mpp)
        results = score_images(cache, entries, scorer)
        output.make_picture_folders("heat_maps")
        predictions = []
        pictures: dict[str, bytes] = {}
        for entry, cached in zip(entries, results, strict=True):
            patch_scores = cached.load()
            predictions.append(Prediction.of(entry.name, patch_scores, model.card.classes, config))
            if patch_scores.reason:
                log_lines(patch_scores.reason)
            if patch_scores.coverage.read:
                picture = heat_map(patch_scores)
                write_atomic(
                    output.folder / "heat_maps" / f"{file_name_for(entry.name)}.jpg", picture
                )
                if len(pictures) < MAX_ILLUSTRATED:
                    pictures[entry.name] = picture
        table = pd.DataFrame(map(dict, predictions), columns=list(Prediction.model_fields))
        write_atomic(output.folder / "predictions.csv", csv_text(table))
        calls = Counter(prediction.label or prediction.status for prediction in predictions)
        log_lines(", ".join(f"{count} {name}" for name, count in calls.items()))
        summary = {
            "model": model.about,
            "predictions": predictions,
            "left_out": left_out,
            "workers": workers.about,
            "seconds": round(time.perf_counter() - started, 3),
        }
        output.finish(summary, card=model.card, pictures=pictures, vote=config)
    all_ok = all(prediction.status == Status.OK for prediction in predictions)
    return ALL_DONE if all_ok else SOME_FAILED


if __name__ == "__main__":
    sys.exit(execute(EoePredict, run, sys.argv[1:]))
