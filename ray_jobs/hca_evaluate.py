"""`mucosa hca evaluate`"""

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
from mucosa.libs.manifest import read_entries, to_test_on
from mucosa.ray_jobs.runtime.command import ALL_DONE, SOME_FAILED, execute
from mucosa.ray_jobs.runtime.console import log_lines
from mucosa.ray_jobs.runtime.inputs import by_stain, inputs_fingerprint
from mucosa.ray_jobs.runtime.output import open_output
from mucosa.ray_jobs.runtime.workers.start import start_workers
from mucosa.ray_jobs.steps.cell_labels import load_labels
from mucosa.ray_jobs.steps.hca import Searcher


def run(config: HcaEvaluate) -> int:
    entries, model = to_test_on(read_entries(config.data)), load_model(config.model)
    before = load_model(config.before) if config.before else None
    variants = {ALL_LEVELS: (model, SearchSettings())}
    if before:
        variants["the model before"] = before, SearchSettings()
    for level in get_args(Level) if config.levels_off else ():
        variants[f"without {level.replace('_', ' ')}"] = model, SearchSettings(without=(level,))
    wanted, left_out = by_stain(entries)
    with (
        open_output(
            config, (), (inputs_fingerprint(entries), model.identity, before and before.identity)
        ) as output,
        start_workers(output, wanted) as workers,
    ):
        slides, problems = load_labels(wanted, config, BOWEL, workers)
        searcher = Searcher(workers, output.work, config.mpp)
        verdicts = {name: _check(slides, *each, searcher) for name, each in variants.items()}
        # Their cells count as missed.
        unsearched = [
            text for each in verdicts[ALL_LEVELS] for text in each.findings.survey.problems
        ]
        assessment = evaluate_searches(verdicts, model.card.thresholds.likely)
        seen = sorted(
            patient
            for patient in {entry.patient for entry in entries}
            if not (unseen_by(model, patient) and unseen_by(before or model, patient))
        )
        if seen:
            log_lines(
                f"The model was trained on {', '.join(seen)}: these figures are no test of it"
            )
        log_lines(*unsearched)
        for each in assessment.overall:
            log_lines(
                f"{each.group}: sensitivity {each.sensitivity}, specificity {each.specificity}"
            )
        summary = {
            "model": model.about,
            "seen_in_training": seen,
            "problems": problems + unsearched,
            "left_out": left_out,
            "assessment": assessment,
        }
        output.finish(summary, card=model.card)
    return SOME_FAILED if problems or unsearched else ALL_DONE


def _check(
    slides: list[LabelledSlide], model: HcaModel, settings: SearchSettings, searcher: Searcher
) -> list[SlideMatches]:
    """Each slide by the fold that has not seen its patient, where there is one."""
    by_judge = defaultdict(list)
    for slide in slides:
        by_judge[unseen_by(model, slide.entry.patient) or model.source].append(slide)
    return [
        verdict
        for source, own in by_judge.items()
        for verdict in searcher.match_candidates(
            own, load_model(source, searcher.workers.device), settings
        )
    ]


if __name__ == "__main__":
    sys.exit(execute(HcaEvaluate, run, sys.argv[1:]))
