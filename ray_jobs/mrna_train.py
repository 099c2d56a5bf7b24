"""`mucosa mrna train`"""

import sys
from dataclasses import replace

from mucosa.conf.schema import MrnaTrain
from mucosa.libs.mrna.charts import roc_by_class
from mucosa.libs.mrna.evaluation import run_trials
from mucosa.libs.mrna.model import ARRAYS
from mucosa.libs.mrna.scoring import cohort_for
from mucosa.libs.mrna.sources import read_source
from mucosa.libs.mrna.training import train_model
from mucosa.ray_jobs.runtime.command import ALL_DONE, SOME_FAILED, execute
from mucosa.ray_jobs.runtime.console import say
from mucosa.ray_jobs.runtime.folds import spread_for
from mucosa.ray_jobs.runtime.output import open_output


def run(config: MrnaTrain) -> int:
    source = read_source(config.data)
    with (
        open_output(config, ("model.json", ARRAYS), source.state) as output,
        spread_for(source, config.compute) as spread,
    ):
        say(f"Training on {len(source.lanes)} lanes")
        model = train_model(source, config, config.code_sets, spread)
        cohort = cohort_for(model, source, config.code_sets)
        say(*cohort.problems, *model.card.trained_on.notes)
        say("Testing it on patients that each fit has not seen")
        trials = run_trials(model, cohort, model.card.recipe, spread)
        held_out = {name: trial.figures.positive for name, trial in trials.items()}
        model = replace(model, card=model.card.model_copy(update={"held_out": held_out}))
        model.save(output.folder)
        for name, trial in trials.items():
            say(f"{name}: {trial.figures}")
        summary = {
            "model": model.about,
            "scorers": model.card.scorers,
            "figures": {name: trial.figures for name, trial in trials.items()},
            "problems": cohort.problems,
        }
        charts = {"ROC by class": roc_by_class(trials)} if trials else {}
        output.finish(summary, card=model.card, charts=charts)
    return SOME_FAILED if cohort.problems else ALL_DONE


if __name__ == "__main__":
    sys.exit(execute(MrnaTrain, run, sys.argv[1:]))
