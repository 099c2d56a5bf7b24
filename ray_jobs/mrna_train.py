"""Implements `mucosa mrna train`."""

import sys
from dataclasses import replace

from mucosa.conf.schema import MrnaTrain
from mucosa.libs.mrna.analysis.charts import roc_by_class
from mucosa.libs.mrna.analysis.evaluation import run_experiments
from mucosa.libs.mrna.model import ARRAYS
from mucosa.libs.mrna.scoring import build_cohort
from mucosa.libs.mrna.sources import read_source
from mucosa.libs.mrna.training import train_model
from mucosa.ray_jobs.runtime.command import ALL_DONE, SOME_FAILED, execute
from mucosa.ray_jobs.runtime.console import log_lines
from mucosa.ray_jobs.runtime.output import open_output
from mucosa.ray_jobs.steps.mrna import open_map_fn


def run(config: MrnaTrain) -> int:
    """Trains and tests a model, writes its bundle and the report, and returns the exit status."""
    source = read_source(config.data)
    with (
        open_output(config, ("model.json", ARRAYS), source.fingerprint) as output,
        open_map_fn(source, config.compute) as spread,
    ):
        log_lines(f"Training on {len(source.lanes)} lanes")
        model = train_model(source, config, config.code_sets, spread)
        cohort = build_cohort(model, source, config.code_sets)
        log_lines(*cohort.problems, *model.card.trained_on.notes)
        log_lines("Testing it on patients that each fit has not seen")
        experiments = run_experiments(model, cohort, model.card.recipe, spread)
        held_out = {name: experiment.metrics.positive for name, experiment in experiments.items()}
        model = replace(model, card=model.card.model_copy(update={"held_out": held_out}))
        model.save(output.folder)
        for name, experiment in experiments.items():
            log_lines(f"{name}: {experiment.metrics}")
        summary = {
            "model": model.about,
            "scorers": model.card.scorers,
            "figures": {name: experiment.metrics for name, experiment in experiments.items()},
            "problems": cohort.problems,
        }
        charts = {"ROC by class": roc_by_class(experiments)} if experiments else {}
        output.finish(summary, card=model.card, charts=charts)
    return SOME_FAILED if cohort.problems else ALL_DONE


if __name__ == "__main__":
    sys.exit(execute(MrnaTrain, run, sys.argv[1:]))
