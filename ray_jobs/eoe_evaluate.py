"""Runs `mucosa eoe evaluate`, which tests a classifier on labelled images."""

import sys

from mucosa.conf.schema import EoeEvaluate
from mucosa.libs.eoe.cohort import check_labels
from mucosa.libs.eoe.evaluation import evaluate
from mucosa.libs.eoe.model import Classifier
from mucosa.libs.eoe.pictures import patch_histograms
from mucosa.libs.eoe.scoring import ScoredImage
from mucosa.libs.errors import InputError
from mucosa.libs.manifest import evaluation_entries, read_manifest
from mucosa.ray_jobs.runtime.cache import SlideCache
from mucosa.ray_jobs.runtime.command import ALL_DONE, SOME_FAILED, execute
from mucosa.ray_jobs.runtime.console import log_lines
from mucosa.ray_jobs.runtime.inputs import inputs_fingerprint, split_by_stain
from mucosa.ray_jobs.runtime.output import open_output
from mucosa.ray_jobs.runtime.workers.start import start_workers
from mucosa.ray_jobs.steps.eoe_scoring import score_images


def run(config: EoeEvaluate) -> int:
    """Evaluates the model on the patients that it has not seen, and returns the exit status."""
    listed = read_manifest(config.data)
    model = Classifier.load(config.model)
    card = model.card
    entries, left_out = split_by_stain(listed)
    if unknown := check_labels(entries) - set(card.classes):
        raise InputError(f"the label '{min(unknown)}' is neither of the model's {card.classes}")
    entries = evaluation_entries(entries)
    seen = sorted(filter(card.trained_on.includes, {entry.patient for entry in entries}))
    entries = [entry for entry in entries if entry.patient not in seen]
    if not entries:
        raise InputError("the model was trained on every one of these patients; give others")
    if seen:
        log_lines(f"{len(seen)} patients are left out, since the model was trained on them")
    identity = model.scorer(config).identity
    with (
        open_output(config, (), (inputs_fingerprint(listed), identity)) as output,
        start_workers(output, entries) as workers,
    ):
        scorer = model.on(workers.device).scorer(config)
        cache = SlideCache(workers, output.work, config.mpp)
        results = score_images(cache, entries, scorer)
        _, positive = card.classes
        scored = [
            ScoredImage(entry, entry.label == positive, cached.load())
            for entry, cached in zip(entries, results, strict=True)
        ]
        evaluation = evaluate(scored, card.strategy, config)
        log_lines(*evaluation.not_called, f"Accuracy: {evaluation.by_image.accuracy}")
        summary = {
            "model": model.about,
            "seen_in_training": seen,
            "evaluation": evaluation,
            "left_out": left_out,
        }
        chart = patch_histograms({"unseen": evaluation.histograms}, card.classes)
        output.finish(summary, card=card, histograms=chart)
    return SOME_FAILED if evaluation.not_called else ALL_DONE


if __name__ == "__main__":
    sys.exit(execute(EoeEvaluate, run, sys.argv[1:]))
