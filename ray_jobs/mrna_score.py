"""`mucosa mrna score`"""

import sys

import pandas as pd

from mucosa.conf.schema import MrnaScore
from mucosa.libs.io.files import write_atomic
from mucosa.libs.io.tables import csv_text
from mucosa.libs.mrna.analysis.therapy import courses, paired_test, response_chart
from mucosa.libs.mrna.model import ScoreCard, ScoreModel
from mucosa.libs.mrna.scoring import Score, score_source
from mucosa.libs.mrna.sources import Sample, read_source
from mucosa.libs.status import Status
from mucosa.ray_jobs.runtime.command import ALL_DONE, SOME_FAILED, execute
from mucosa.ray_jobs.runtime.console import log_result
from mucosa.ray_jobs.runtime.output import open_output

MOST_SAID = 20


def run(config: MrnaScore) -> int:
    model, source = ScoreModel.load(config.model), read_source(config.data)
    card, scores = model.card, score_source(model, source, config.code_sets)
    with open_output(config, ("scores.csv",), (source.state, model.about)) as output:
        table = pd.DataFrame([_row(each, card) for each in scores])
        write_atomic(output.folder / "scores.csv", csv_text(table))
        for each in scores:
            if each.reasons or len(scores) <= MOST_SAID:
                sample = Sample(each.patient, each.visit)
                log_result(f"{sample}: {each.status}, {each.call or 'no call'}", each.reasons)
        followed = courses(scores)
        summary = {
            "model": model.about,
            "scores": scores,
            "seen_in_training": sorted(
                filter(card.trained_on.includes, {each.patient for each in scores})
            ),
            "paired_test": paired_test(followed, card.positive),
        }
        cutoff = card.scorers[0].cutoff.value
        chart = response_chart(followed, card.positive, cutoff) if followed else None
        output.finish(summary, card=card, response=chart)
    return ALL_DONE if all(each.status == Status.OK for each in scores) else SOME_FAILED


def _row(score: Score, card: ScoreCard) -> dict[str, object]:
    row = score.model_dump(include={"patient", "visit", "status", "call"})
    row |= {f"p_{name}": score.scores.get(name) for name in card.classes}
    row["near_cutoff"] = score.near_cutoff
    if gene := card.recipe.marker:
        row[f"{gene}_score"] = score.marker and score.marker.score
        row[f"{gene}_call"] = score.marker and ("high" if score.marker.high else "low")
    lists = {"sites": score.sites, "drivers": score.drivers, "reasons": score.reasons}
    return row | {name: " | ".join(texts) for name, texts in lists.items()}


if __name__ == "__main__":
    sys.exit(execute(MrnaScore, run, sys.argv[1:]))
