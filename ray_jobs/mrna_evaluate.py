"""`mucosa mrna evaluate`"""

import sys

from mucosa.conf.schema import MrnaEvaluate
from mucosa.libs.errors import InputError
from mucosa.libs.mrna.analysis import charts
from mucosa.libs.mrna.analysis.clinical import relate
from mucosa.libs.mrna.analysis.evaluation import CROSS_VALIDATION, run_experiments
from mucosa.libs.mrna.model import ScoreModel
from mucosa.libs.mrna.scoring import cohort_for
from mucosa.libs.mrna.settings import Recipe
from mucosa.libs.mrna.sources import read_source
from mucosa.libs.mrna.training import train_model
from mucosa.ray_jobs.runtime.command import ALL_DONE, SOME_FAILED, execute
from mucosa.ray_jobs.runtime.console import log_lines
from mucosa.ray_jobs.runtime.output import open_output
from mucosa.ray_jobs.steps.mrna import spread_for

# All else about a bundle's recipe is the bundle's to say.
OF_THE_TRIALS = {"folds", "repeats", "seed"}


def run(config: MrnaEvaluate) -> int:
    source = read_source(config.data)
    for column in ("label", *config.clinical):
        source.require_column(column)
    given = ScoreModel.load(config.model) if config.model else None
    asked = config.model_dump(
        include=set(Recipe.model_fields) - OF_THE_TRIALS, exclude_defaults=True
    )
    if given and asked:
        raise InputError(f"{min(asked)}= is settled by the model; leave out one or the other")
    with (
        open_output(config, (), (source.state, given and given.about)) as output,
        spread_for(source, config.compute) as spread,
    ):
        model = given or train_model(source, config, config.code_sets, spread)
        card, cohort = model.card, cohort_for(model, source, config.code_sets)
        log_lines(*cohort.problems)
        recipe = card.recipe.model_copy(update=config.model_dump(include=OF_THE_TRIALS))
        trials = run_experiments(model, cohort, recipe, spread, shuffled=config.control)
        if not trials:
            raise InputError("there are too few usable, labelled patients to test on")
        for name, trial in trials.items():
            log_lines(f"{name}: {trial.figures}")

        # The model's own trials, without the comparisons.
        own = {
            name: each
            for name, each in trials.items()
            if not name.startswith(f"{CROSS_VALIDATION},")
        }
        # Single genes look their best on the patients that they were chosen on.
        fairest = max(own, key=lambda name: (name != CROSS_VALIDATION, len(own[name].scores)))
        pictures = {
            "ROC by class": charts.roc_by_class(trials),
            "Single genes": charts.single_gene_roc(model, fairest, own[fairest]),
            "Score clusters": charts.score_clusters(model, own),
        }
        if CROSS_VALIDATION in trials:
            pictures |= charts.training_charts(model, trials[CROSS_VALIDATION].cohort)
        summary = {
            "model": model.about,
            "figures": {name: trial.figures for name, trial in trials.items()},
            "clinical": relate(list(own.values()), card, config.clinical, config.elevated_ige),
            "problems": cohort.problems,
        }
        output.finish(summary, card=card, charts=pictures)
    return SOME_FAILED if cohort.problems else ALL_DONE


if __name__ == "__main__":
    sys.exit(execute(MrnaEvaluate, run, sys.argv[1:]))
