"""How the score moves from visit to visit."""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel

from mucosa.libs.mrna.scoring import Score
from mucosa.libs.reports.charts import panels, plain, png
from mucosa.libs.status import Status

BEFORE = re.compile(r"(before|pre|baseline|screening|diagnosis)\b", re.IGNORECASE)
MOST_NAMED = 10


class PairedTest(BaseModel, frozen=True):
    """The paper's ratio paired t test, of each patient's last score against the first, plus one."""

    patients: int
    ratio: float
    p: float | None


def visit_order(visits: list[str]) -> list[str]:
    """By their numbers if only those differ; else a baseline first, and the rest as given."""
    shapes = {re.sub(r"\d+", "0", visit.lower()) for visit in visits}
    if len(shapes) == 1 and (min(shapes).count("0") == 1 or re.match(r"\d{4}-", visits[0])):
        return sorted(visits, key=lambda visit: list(map(int, re.findall(r"\d+", visit))))
    return sorted(visits, key=lambda visit: bool(visit) and not BEFORE.match(visit))


def courses(scores: Sequence[Score]) -> dict[str, list[Score]]:
    """The patients with several visits that were wholly scored."""
    by_patient = defaultdict(list)
    for each in scores:
        if each.status == Status.OK:
            by_patient[each.patient].append(each)
    followed = {}
    for patient, own in by_patient.items():
        if len(by_visit := {each.visit: each for each in own}) > 1:
            followed[patient] = [by_visit[visit] for visit in visit_order(list(by_visit))]
    return followed


def paired_test(followed: dict[str, list[Score]], positive: str) -> PairedTest | None:
    if len(followed) < 2:
        return None
    from scipy.stats import ttest_1samp  # slow to import, and one patient does without it

    ends = np.log1p(
        [[own[0].scores[positive], own[-1].scores[positive]] for own in followed.values()]
    )
    changes = ends[:, 1] - ends[:, 0]
    p = ttest_1samp(changes, 0).pvalue if np.ptp(changes) else None
    return PairedTest(patients=len(changes), ratio=np.exp(changes.mean()), p=p)


def response_chart(followed: dict[str, list[Score]], positive: str, cutoff: float) -> bytes:
    axes = panels(1, 1, 4)
    chart, longest = axes[0, 0], max(followed.values(), key=len)
    for patient, own in followed.items():
        chart.plot(
            [each.scores[positive] for each in own], "o-", label=plain(f" {patient}"), clip_on=False
        )
    chart.axhline(cutoff, color="grey", linestyle=":")
    visits = [each.visit for each in longest]
    shared = all([each.visit for each in own] == visits[: len(own)] for own in followed.values())
    chart.set_xticks(
        range(len(visits)), [plain(name) if shared else turn for turn, name in enumerate(visits, 1)]
    )
    chart.set(ylim=(0, 100), xlabel="visit", ylabel=plain(f"p({positive})"))
    if len(followed) <= MOST_NAMED:
        chart.legend()
    return png(axes)
