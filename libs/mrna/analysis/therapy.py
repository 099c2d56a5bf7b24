"""Follows each patient's score from visit to visit."""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel

from mucosa.libs.mrna.scoring import Score
from mucosa.libs.reports.charts import escape_label, panels, png
from mucosa.libs.status import Status

BASELINE_VISIT = re.compile(r"(before|pre|baseline|screening|diagnosis)\b", re.IGNORECASE)
MAX_LEGEND_ENTRIES = 10


class PairedTest(BaseModel, frozen=True):
    """Holds the paper's ratio paired t test of each patient's last score against the first.

    One is added to every score before the ratio is taken.
    """

    patients: int
    ratio: float
    p: float | None


def visit_order(visits: list[str]) -> list[str]:
    """Returns the names of visits in order of time.

    Names that differ only in one number or in an ISO date are sorted by it. Otherwise a baseline
    comes first, and the rest stay as given.
    """
    patterns = {re.sub(r"\d+", "0", visit.lower()) for visit in visits}
    if len(patterns) == 1 and (min(patterns).count("0") == 1 or re.match(r"\d{4}-", visits[0])):
        return sorted(visits, key=lambda visit: list(map(int, re.findall(r"\d+", visit))))
    return sorted(visits, key=lambda visit: bool(visit) and not BASELINE_VISIT.match(visit))


def patient_courses(scores: Sequence[Score]) -> dict[str, list[Score]]:
    """Returns the scores, in order of visit, of each patient with several `ok` visits."""
    by_patient: dict[str, dict[str, Score]] = defaultdict(dict)
    for score in scores:
        if score.status == Status.OK:
            by_patient[score.patient][score.visit] = score
    return {
        patient: [by_visit[visit] for visit in visit_order(list(by_visit))]
        for patient, by_visit in by_patient.items()
        if len(by_visit) > 1
    }


def paired_test(courses: dict[str, list[Score]], positive: str) -> PairedTest | None:
    """Tests whether scores change from the first visit to the last, given two patients or more."""
    if len(courses) < 2:
        return None
    # SciPy is slow to import, and is not needed to score a single patient.
    from scipy.stats import ttest_1samp

    first = np.log1p([course[0].scores[positive] for course in courses.values()])
    last = np.log1p([course[-1].scores[positive] for course in courses.values()])
    changes = last - first
    p = ttest_1samp(changes, 0).pvalue if np.ptp(changes) else None
    return PairedTest(patients=len(changes), ratio=np.exp(changes.mean()), p=p)


def response_chart(courses: dict[str, list[Score]], positive: str, cutoff: float) -> bytes:
    """Draws each patient's score by visit, and returns the chart as a PNG image."""
    axes = panels(1, 1, 4)
    chart = axes[0, 0]
    for patient, course in courses.items():
        values = [score.scores[positive] for score in course]
        chart.plot(values, "o-", label=escape_label(f" {patient}"), clip_on=False)
    chart.axhline(cutoff, color="grey", linestyle=":")
    visits = [score.visit for score in max(courses.values(), key=len)]
    same_visits = all(
        [score.visit for score in course] == visits[: len(course)] for course in courses.values()
    )
    ticks = [escape_label(name) if same_visits else number for number, name in enumerate(visits, 1)]
    chart.set_xticks(range(len(visits)), ticks)
    chart.set(ylim=(0, 100), xlabel="visit", ylabel=escape_label(f"p({positive})"))
    if len(courses) <= MAX_LEGEND_ENTRIES:
        chart.legend()
    return png(axes)
