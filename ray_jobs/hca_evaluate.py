"""Runs `mucosa hca evaluate`, which measures a ganglion model against labelled slides."""

import sys
from collections import defaultdict
from typing import get_args

from mucosa.conf.schema import HcaEvaluate
from mucosa.libs.cells.labels import LabelledSlide
from mucosa.libs.hca.anatomy import BOWEL
from mucosa.libs.hca.evaluation.matches import SlideMatches
from mucosa.libs.hca.evaluation.summary import ALL_LEVELS, evaluate_searches
from mucosa.libs.hca.model import HcaModel, load_model, unseen_by
from mucosa.libs.hca.settings import Level, SearchSettings
from mucosa.libs.manifest import evaluation_entries, read_manifest
from mucosa.ray_jobs.runtime.cache import SlideCache
from mucosa.ray_jobs.runtime.command import ALL_DONE, SOME_FAILED, execute
from mucosa.ray_jobs.runtime.console import log_lines
from mucosa.ray_jobs.runtime.inputs import inputs_fingerprint, split_by_stain
from mucosa.ray_jobs.runtime.output import open_output
from mucosa.ray_jobs.runtime.workers.start import start_workers
from mucosa.ray_jobs.steps.cell_labels import load_labels
from mucosa.ray_jobs.steps.hca import search_labelled


def run(config: HcaEvaluate) -> int:
    """Searches labelled slides with a model and its variants, and returns the exit status."""
    rows = evaluation_entries(read_manifest(config.data))
    model = load_model(config.model)
    before = load_model(config.before) if config.before else None
    variants = {ALL_LEVELS: (model, SearchSettings())}
    if before:
        variants["the model before"] = before, SearchSettings()
    if config.levels_off:
        for level in get_args(Level):
            variants[f"without {level.replace('_', ' ')}"] = model, SearchSettings(without=(level,))
    wanted, left_out = split_by_stain(rows)
    inputs = inputs_fingerprint(rows), model.identity, before and before.identity
    with (
        open_output(config, (), inputs) as output,
        start_workers(output, wanted) as workers,
    ):
        slides, problems = load_labels(wanted, config, BOWEL, workers)
        cache = SlideCache(workers, output.work, config.mpp)
        by_variant = {
            name: _search_by_fold(cache, slides, variant_model, settings)
            for name, (variant_model, settings) in variants.items()
        }
        # The cells in tissue that could not be searched count as missed.
        unsearched = [
            problem
            for matches in by_variant[ALL_LEVELS]
            for problem in matches.findings.survey.problems
        ]
        evaluation = evaluate_searches(by_variant, model.card.thresholds.likely)
        seen = sorted(
            patient
            for patient in {row.patient for row in rows}
            if not (unseen_by(model, patient) and unseen_by(before or model, patient))
        )
        if seen:
            log_lines(
                f"The model was trained on {', '.join(seen)}: these figures are no test of it"
            )
        log_lines(*unsearched)
        for metrics in evaluation.overall:
            log_lines(
                f"{metrics.group}: sensitivity {metrics.sensitivity}, "
                f"specificity {metrics.specificity}"
            )
        summary = {
            "model": model.about,
            "seen_in_training": seen,
            "problems": problems + unsearched,
            "left_out": left_out,
            "assessment": evaluation,
        }
        output.finish(summary, card=model.card)
    return SOME_FAILED if problems or unsearched else ALL_DONE


def _search_by_fold(
    cache: SlideCache, slides: list[LabelledSlide], model: HcaModel, settings: SearchSettings
) -> list[SlideMatches]:
    """Searches each slide with the fold that has not seen its patient, where there is one."""
    by_source = defaultdict(list)
    for slide in slides:
        by_source[unseen_by(model, slide.entry.patient) or model.source].append(slide)
    return [
        matches
        for source, group in by_source.items()
        for matches in search_labelled(cache, group, load_model(source), settings)
    ]


if __name__ == "__main__":
    sys.exit(execute(HcaEvaluate, run, sys.argv[1:]))
