"""Implements `mucosa mrna score`."""

import sys

import pandas as pd

from mucosa.conf.schema import MrnaScore
from mucosa.libs.io.files import write_atomic
from mucosa.libs.io.tables import csv_text
from mucosa.libs.mrna.analysis.therapy import paired_test, patient_courses, response_chart
from mucosa.libs.mrna.model import ScoreModel
from mucosa.libs.mrna.scorer import ScoreCard
from mucosa.libs.mrna.scoring import Score, score_source
from mucosa.libs.mrna.sources import Sample, read_source
from mucosa.libs.status import Status
from mucosa.ray_jobs.runtime.command import ALL_DONE, SOME_FAILED, execute
from mucosa.ray_jobs.runtime.console import log_result
from mucosa.ray_jobs.runtime.output import open_output

# With more samples than this, only those that have a problem are logged.
MAX_LOGGED_SCORES = 20


def run(config: MrnaScore) -> int:
    """Scores every sample, writes the table and the report, and returns the exit status."""
    model = ScoreModel.load(config.model)
    source = read_source(config.data)
    card = model.card
    scores = score_source(model, source, config.code_sets)
    with open_output(config, ("scores.csv",), (source.fingerprint, model.about)) as output:
        table = pd.DataFrame([_csv_row(score, card) for score in scores])
        write_atomic(output.folder / "scores.csv", csv_text(table))
        for score in scores:
            if score.reasons or len(scores) <= MAX_LOGGED_SCORES:
                sample = Sample(score.patient, score.visit)
                log_result(f"{sample}: {score.status}, {score.call or 'no call'}", score.reasons)
        courses = patient_courses(scores)
        summary = {
            "model": model.about,
            "scores": scores,
            "seen_in_training": sorted(
                filter(card.trained_on.includes, {score.patient for score in scores})
            ),
            "paired_test": paired_test(courses, card.positive),
        }
        cutoff = card.scorers[0].cutoff.value
        chart = response_chart(courses, card.positive, cutoff) if courses else None
        output.finish(summary, card=card, response=chart)
    return ALL_DONE if all(score.status == Status.OK for score in scores) else SOME_FAILED


def _csv_row(score: Score, card: ScoreCard) -> dict[str, object]:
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
