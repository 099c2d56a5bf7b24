"""Implements `mucosa mrna evaluate`."""

import sys

from mucosa.conf.schema import MrnaEvaluate
from mucosa.libs.errors import InputError
from mucosa.libs.mrna.analysis import charts
from mucosa.libs.mrna.analysis.clinical import analyse_clinical
from mucosa.libs.mrna.analysis.evaluation import CROSS_VALIDATION, run_experiments
from mucosa.libs.mrna.model import ScoreModel
from mucosa.libs.mrna.scoring import build_cohort
from mucosa.libs.mrna.settings import Recipe
from mucosa.libs.mrna.sources import read_source
from mucosa.libs.mrna.training import train_model
from mucosa.ray_jobs.runtime.command import ALL_DONE, SOME_FAILED, execute
from mucosa.ray_jobs.runtime.console import log_lines
from mucosa.ray_jobs.runtime.output import open_output
from mucosa.ray_jobs.steps.mrna import open_map_fn

# Only these keys of the recipe may be set along with `model=`. The bundle decides the others.
CROSS_VALIDATION_KEYS = {"folds", "repeats", "seed"}


def run(config: MrnaEvaluate) -> int:
    """Evaluates a given or newly trained model, writes the report, and returns the exit status."""
    source = read_source(config.data)
    for column in ("label", *config.clinical):
        source.require_column(column)
    loaded = ScoreModel.load(config.model) if config.model else None
    overrides = config.model_dump(
        include=set(Recipe.model_fields) - CROSS_VALIDATION_KEYS, exclude_defaults=True
    )
    if loaded and overrides:
        raise InputError(f"{min(overrides)}= is settled by the model; leave out one or the other")
    with (
        open_output(config, (), (source.fingerprint, loaded and loaded.about)) as output,
        open_map_fn(source, config.compute) as spread,
    ):
        model = loaded or train_model(source, config, config.code_sets, spread)
        card = model.card
        cohort = build_cohort(model, source, config.code_sets)
        log_lines(*cohort.problems)
        recipe = card.recipe.model_copy(update=config.model_dump(include=CROSS_VALIDATION_KEYS))
        experiments = run_experiments(model, cohort, recipe, spread, shuffled=config.control)
        if not experiments:
            raise InputError("there are too few usable, labelled patients to test on")
        for name, experiment in experiments.items():
            log_lines(f"{name}: {experiment.metrics}")

        # This leaves out the comparisons with the other classifier and with shuffled labels.
        own_experiments = {
            name: experiment
            for name, experiment in experiments.items()
            if not name.startswith(f"{CROSS_VALIDATION},")
        }
        # Single genes look their best on the patients that they were chosen on, so their chart uses
        # the largest test set if there is one.
        fairest = max(
            own_experiments,
            key=lambda name: (name != CROSS_VALIDATION, len(own_experiments[name].scores)),
        )
        pictures = {
            "ROC by class": charts.roc_by_class(experiments),
            "Single genes": charts.single_gene_roc(model, fairest, own_experiments[fairest]),
            "Score clusters": charts.score_clusters(model, own_experiments),
        }
        if CROSS_VALIDATION in experiments:
            pictures |= charts.training_charts(model, experiments[CROSS_VALIDATION].cohort)
        summary = {
            "model": model.about,
            "figures": {name: experiment.metrics for name, experiment in experiments.items()},
            "clinical": analyse_clinical(
                list(own_experiments.values()), card, config.clinical, config.elevated_ige
            ),
            "problems": cohort.problems,
        }
        output.finish(summary, card=card, charts=pictures)
    return SOME_FAILED if cohort.problems else ALL_DONE


if __name__ == "__main__":
    sys.exit(execute(MrnaEvaluate, run, sys.argv[1:]))
