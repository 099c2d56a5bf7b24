"""Runs `mucosa eos evaluate`, which tests an eosinophil model on annotated slides."""

import sys

from mucosa.conf.schema import EosEvaluate
from mucosa.libs.eos.anatomy import ESOPHAGUS
from mucosa.libs.eos.evaluation import evaluate
from mucosa.libs.eos.model import EosModel
from mucosa.libs.manifest import evaluation_entries, read_manifest
from mucosa.ray_jobs.runtime.cache import SlideCache
from mucosa.ray_jobs.runtime.command import ALL_DONE, SOME_FAILED, execute
from mucosa.ray_jobs.runtime.console import log_lines
from mucosa.ray_jobs.runtime.inputs import inputs_fingerprint, split_by_stain
from mucosa.ray_jobs.runtime.output import open_output
from mucosa.ray_jobs.runtime.workers.start import start_workers
from mucosa.ray_jobs.steps.cell_labels import load_labels
from mucosa.ray_jobs.steps.eos import detect_labelled


def run(config: EosEvaluate) -> int:
    """Compares the model's detections with the labels, and returns the exit status."""
    entries = evaluation_entries(read_manifest(config.data))
    model = EosModel.load(config.model)
    wanted, left_out = split_by_stain(entries)
    seen = sorted(filter(model.card.trained_on.includes, {entry.patient for entry in entries}))
    with (
        open_output(config, (), (inputs_fingerprint(entries), model.identity)) as output,
        start_workers(output, wanted) as workers,
    ):
        slides, problems = load_labels(wanted, config, ESOPHAGUS, workers)
        pairs = detect_labelled(SlideCache(workers, output.work, config.mpp), slides, model)
        # Labelled cells in tissue that could not be searched count as missed.
        unsearched = [text for _, detections in pairs for text in detections.coverage.problems]
        evaluation = evaluate(pairs, config, config.match_um)
        if seen:
            log_lines(
                f"The model was trained on {', '.join(seen)}: these figures are no test of it"
            )
        metrics = evaluation.overall
        log_lines(
            *unsearched, f"F1 {metrics.f1}, precision {metrics.precision}, recall {metrics.recall}"
        )
        summary = {
            "model": model.about,
            "seen_in_training": seen,
            "evaluation": evaluation,
            "match_um": config.match_um,
            "problems": problems + unsearched,
            "left_out": left_out,
        }
        output.finish(summary, card=model.card)
    return SOME_FAILED if problems or unsearched else ALL_DONE


if __name__ == "__main__":
    sys.exit(execute(EosEvaluate, run, sys.argv[1:]))
