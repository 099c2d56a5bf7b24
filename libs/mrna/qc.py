"""The paper's limits on the two factors, and the vendor's checks."""

import math
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel

from mucosa.libs.arrays import Array
from mucosa.libs.errors import InputError
from mucosa.libs.mrna.formats.lane import Lane
from mucosa.libs.mrna.normalise import Reference, geometric_mean
from mucosa.libs.mrna.panel import Panel, panel_of
from mucosa.libs.mrna.settings import Normalisation
from mucosa.libs.mrna.sources import Lanes

FEMTOMOLAR = {"POS_A": 128, "POS_B": 32, "POS_C": 8, "POS_D": 2, "POS_E": 0.5, "POS_F": 0.125}
# The vendor leaves out the last, which lies in the background.
FAINTEST = "POS_F"
LEAST_HOUSEKEEPER_MEAN = 32
# Housekeepers at background fail a lane if they raise all its values by more than this factor.
MOST_DISTORTION = 1.15


class Check(BaseModel, frozen=True):
    """A figure is None where the file does not hold what it takes."""

    lane: str
    passed: bool
    # Every check that it fails, even one that `qc=` lets pass.
    reason: str
    positive_factor: float | None = None
    housekeeping_factor: float | None = None
    fields_counted_percent: float | None = None
    binding_density: float | None = None
    linearity_r2: float | None = None
    linearity_r2_a_to_f: float | None = None
    # How many of the negatives' standard deviations POS_E lies above their mean.
    detection_sd: float | None = None


@dataclass(frozen=True)
class Checked:
    panel: Panel
    reference: Reference
    # In the panel's order, for each lane that has all its probes.
    counts: dict[str, Array]
    checks: dict[str, Check]

    @property
    def problems(self) -> list[str]:
        return [self.problem(name) for name, each in self.checks.items() if not each.passed]

    def problem(self, lane: str) -> str:
        reason = self.checks[lane].reason
        return f"{lane} fails QC: {reason}" if lane in self.counts else reason


def resolve_reference(
    lanes: Lanes, settings: Normalisation, code_sets: Collection[str] = ()
) -> tuple[Panel, Reference]:
    if not (read := [lane for lane in lanes.values() if isinstance(lane, Lane)]):
        raise InputError("; ".join(map(str, list(lanes.values())[:5])))
    panel = panel_of(read, settings.housekeepers, code_sets)
    fitting = [
        each for each in _align(lanes, panel, code_sets).values() if not isinstance(each, str)
    ]
    return panel, Reference.of(np.array(fitting), panel, settings)


def check_lanes(
    lanes: Lanes, panel: Panel, reference: Reference, qc: str, code_sets: Collection[str] = ()
) -> Checked:
    counts, checks = {}, {}
    for (name, aligned), lane in zip(
        _align(lanes, panel, code_sets).items(), lanes.values(), strict=True
    ):
        if isinstance(aligned, str) or isinstance(lane, str):
            checks[name] = Check(lane=name, passed=False, reason=str(aligned))
        else:
            counts[name], checks[name] = aligned, _check(lane, aligned, panel, reference, qc)
    return Checked(panel, reference, counts, checks)


def _align(lanes: Lanes, panel: Panel, code_sets: Collection[str]) -> dict[str, Array | str]:
    aligned: dict[str, Array | str] = {}
    for name, lane in lanes.items():
        try:
            aligned[name] = lane if isinstance(lane, str) else panel.counts_of(lane, code_sets)
        except InputError as error:
            aligned[name] = str(error)
    return aligned


def _check(lane: Lane, counts: Array, panel: Panel, reference: Reference, qc: str) -> Check:
    first, second = map(float, reference.factors(counts, panel))
    positives = dict(zip(panel.positives, panel.of_positives(counts), strict=True))
    ladder = {name: count for name, count in positives.items() if name in FEMTOMOLAR}
    linearity = _r_squared({name: count for name, count in ladder.items() if name != FAINTEST})
    negatives, detection = panel.of_negatives(counts), math.nan
    if len(negatives) > 1 and "POS_E" in positives:
        detection = (positives["POS_E"] - negatives.mean()) / max(negatives.std(ddof=1), 1e-3)
    counted = 100 * lane.fields_counted / max(lane.fields, 1)
    densest = 1.8 if lane.is_sprint else 2.25
    housekeepers = zip(panel.housekeepers, panel.of_housekeepers(counts), strict=True)
    papers = [
        *(f"the housekeeper {name} is zero" for name, count in housekeepers if not count),
        *_outside("the positive-control factor", first, 0.33, 3),
        *_outside("the housekeeping factor", second, 0.1, 10),
    ]
    level = float(geometric_mean(panel.of_housekeepers(counts)))
    vendors = [
        *_housekeepers_at_background(counts, panel),
        *_outside("the housekeepers' geometric mean", level, LEAST_HOUSEKEEPER_MEAN),
        *_outside("the percentage of fields counted", counted, 75),
        *_outside("the binding density", lane.binding_density, 0.1, densest),
        *_outside("the R² of the positive controls", linearity, 0.95),
        *_outside("POS_E, in standard deviations over the negatives,", detection, 2),
    ]
    figures = {
        "positive_factor": first if panel.positives else math.nan,
        "housekeeping_factor": second,
        "fields_counted_percent": counted,
        "binding_density": lane.binding_density,
        "linearity_r2": linearity,
        "linearity_r2_a_to_f": _r_squared(ladder) if FAINTEST in ladder else math.nan,
        "detection_sd": detection,
    }
    return Check(
        lane=lane.name,
        passed=not {"all": papers + vendors, "paper": papers, "none": []}[qc],
        reason="; ".join(papers + vendors),
        **{name: round(value, 7) for name, value in figures.items() if not math.isnan(value)},
    )


def background(counts: Array, panel: Panel) -> Array:
    """Returns the negatives' mean plus two standard deviations. Without negatives, it is 1."""
    if len(panel.negatives) < 2:
        return np.ones(counts.shape[:-1])
    negatives = panel.of_negatives(counts)
    level: Array = (negatives.mean(-1) + 2 * negatives.std(-1, ddof=1)).clip(1)
    return level


def _housekeepers_at_background(counts: Array, panel: Panel) -> list[str]:
    housekeepers, floor = panel.of_housekeepers(counts), background(counts, panel)
    lost = housekeepers <= floor
    if lost.all():
        return [f"every housekeeper is within the background of {floor:.0f}"]
    if geometric_mean(housekeepers[~lost]) <= MOST_DISTORTION * geometric_mean(housekeepers):
        return []
    return [
        f"the housekeeper {name} reads {count:.0f}, within the background of {floor:.0f}"
        for name, count in zip(panel.housekeepers, housekeepers, strict=True)
        if 0 < count <= floor
    ]


def _outside(what: str, value: float, low: float, high: float = math.inf) -> list[str]:
    if value < low:
        return [f"{what} is {value:.4g}, under {low:g}"]
    return [f"{what} is {value:.4g}, over {high:g}"] if value > high else []


def _r_squared(ladder: dict[str, float]) -> float:
    if len(ladder) < 3:
        return math.nan
    logs = np.log2([[FEMTOMOLAR[name], max(1, count)] for name, count in ladder.items()]).T
    # A ladder that is flat, or runs downhill, is no straight line of any use.
    return max(0.0, float(np.corrcoef(logs)[0, 1])) ** 2 if np.ptp(logs[1]) else 0.0
