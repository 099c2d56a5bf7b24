"""Checks lanes against the paper's limits on the two scaling factors, and the vendor's limits."""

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
# The vendor's check of linearity leaves out this control, which lies in the background.
FAINTEST = "POS_F"
MIN_HOUSEKEEPER_MEAN = 32
# Housekeepers at background fail a lane if they raise all its values by more than this factor.
MAX_DISTORTION = 1.15


class LaneCheck(BaseModel, frozen=True):
    """Holds one lane's QC result and metrics.

    A metric is None if the file lacks what is needed to compute it.
    """

    lane: str
    passed: bool
    # This lists every check that the lane fails, even one that `qc=` lets pass.
    reason: str
    positive_factor: float | None = None
    housekeeping_factor: float | None = None
    fields_counted_percent: float | None = None
    binding_density: float | None = None
    linearity_r2: float | None = None
    linearity_r2_a_to_f: float | None = None
    # POS_E lies this many of the negatives' standard deviations above their mean.
    detection_sd: float | None = None


@dataclass(frozen=True)
class CheckedLanes:
    """Holds the counts and the QC result of each lane, by the lane's name."""

    panel: Panel
    reference: Reference
    # Each lane that has all the panel's probes has its counts here, in the panel's order.
    counts: dict[str, Array]
    checks: dict[str, LaneCheck]

    @property
    def problems(self) -> list[str]:
        """Returns a message for each lane that failed."""
        return [self.problem(name) for name, check in self.checks.items() if not check.passed]

    def problem(self, lane: str) -> str:
        """Returns the message that says why this lane failed QC or could not be used."""
        reason = self.checks[lane].reason
        return f"{lane} fails QC: {reason}" if lane in self.counts else reason


def resolve_reference(
    lanes: Lanes, settings: Normalisation, code_sets: Collection[str] = ()
) -> tuple[Panel, Reference]:
    """Returns the panel that most lanes have, and the reference levels of the lanes that fit it."""
    readable = [lane for lane in lanes.values() if isinstance(lane, Lane)]
    if not readable:
        raise InputError("; ".join(map(str, list(lanes.values())[:5])))
    panel = panel_of(readable, settings.housekeepers, code_sets)
    aligned = _align(lanes, panel, code_sets)
    usable = [counts for counts in aligned.values() if not isinstance(counts, str)]
    return panel, Reference.of(np.array(usable), panel, settings)


def check_lanes(
    lanes: Lanes, panel: Panel, reference: Reference, qc: str, code_sets: Collection[str] = ()
) -> CheckedLanes:
    """Runs every check on every lane. `qc` says which of the checks can fail a lane."""
    counts = {}
    checks = {}
    for name, aligned in _align(lanes, panel, code_sets).items():
        lane = lanes[name]
        if isinstance(aligned, str) or isinstance(lane, str):
            checks[name] = LaneCheck(lane=name, passed=False, reason=str(aligned))
        else:
            counts[name] = aligned
            checks[name] = _check_lane(lane, aligned, panel, reference, qc)
    return CheckedLanes(panel, reference, counts, checks)


def _align(lanes: Lanes, panel: Panel, code_sets: Collection[str]) -> dict[str, Array | str]:
    """Returns each lane's counts in the panel's order, or the reason why it has none."""
    aligned: dict[str, Array | str] = {}
    for name, lane in lanes.items():
        try:
            aligned[name] = lane if isinstance(lane, str) else panel.counts_of(lane, code_sets)
        except InputError as error:
            aligned[name] = str(error)
    return aligned


def _check_lane(
    lane: Lane, counts: Array, panel: Panel, reference: Reference, qc: str
) -> LaneCheck:
    positive_factor, housekeeping_factor = map(float, reference.factors(counts, panel))
    positives = dict(zip(panel.positives, panel.of_positives(counts), strict=True))
    ladder = {name: count for name, count in positives.items() if name in FEMTOMOLAR}
    linearity = _r_squared({name: count for name, count in ladder.items() if name != FAINTEST})
    negatives = panel.of_negatives(counts)
    detection = math.nan
    if len(negatives) > 1 and "POS_E" in positives:
        detection = (positives["POS_E"] - negatives.mean()) / max(negatives.std(ddof=1), 1e-3)
    counted = 100 * lane.fields_counted / max(lane.fields, 1)
    max_density = 1.8 if lane.is_sprint else 2.25
    housekeepers = zip(panel.housekeepers, panel.of_housekeepers(counts), strict=True)
    paper_failures = [
        *(f"the housekeeper {name} is zero" for name, count in housekeepers if not count),
        *_range_failures("the positive-control factor", positive_factor, 0.33, 3),
        *_range_failures("the housekeeping factor", housekeeping_factor, 0.1, 10),
    ]
    level = float(geometric_mean(panel.of_housekeepers(counts)))
    vendor_failures = [
        *_housekeepers_at_background(counts, panel),
        *_range_failures("the housekeepers' geometric mean", level, MIN_HOUSEKEEPER_MEAN),
        *_range_failures("the percentage of fields counted", counted, 75),
        *_range_failures("the binding density", lane.binding_density, 0.1, max_density),
        *_range_failures("the R² of the positive controls", linearity, 0.95),
        *_range_failures("POS_E, in standard deviations over the negatives,", detection, 2),
    ]
    metrics = {
        "positive_factor": positive_factor if panel.positives else math.nan,
        "housekeeping_factor": housekeeping_factor,
        "fields_counted_percent": counted,
        "binding_density": lane.binding_density,
        "linearity_r2": linearity,
        "linearity_r2_a_to_f": _r_squared(ladder) if FAINTEST in ladder else math.nan,
        "detection_sd": detection,
    }
    failures = paper_failures + vendor_failures
    enforced = {"all": failures, "paper": paper_failures, "none": []}[qc]
    return LaneCheck(
        lane=lane.name,
        passed=not enforced,
        reason="; ".join(failures),
        **{name: round(value, 7) for name, value in metrics.items() if not math.isnan(value)},
    )


def background(counts: Array, panel: Panel) -> Array:
    """Returns the negatives' mean plus two standard deviations. Without negatives, it is 1."""
    if len(panel.negatives) < 2:
        return np.ones(counts.shape[:-1])
    negatives = panel.of_negatives(counts)
    level: Array = (negatives.mean(-1) + 2 * negatives.std(-1, ddof=1)).clip(1)
    return level


def _housekeepers_at_background(counts: Array, panel: Panel) -> list[str]:
    housekeepers = panel.of_housekeepers(counts)
    floor = background(counts, panel)
    lost = housekeepers <= floor
    if lost.all():
        return [f"every housekeeper is within the background of {floor:.0f}"]
    if geometric_mean(housekeepers[~lost]) <= MAX_DISTORTION * geometric_mean(housekeepers):
        return []
    return [
        f"the housekeeper {name} reads {count:.0f}, within the background of {floor:.0f}"
        for name, count in zip(panel.housekeepers, housekeepers, strict=True)
        if 0 < count <= floor
    ]


def _range_failures(what: str, value: float, low: float, high: float = math.inf) -> list[str]:
    """Returns a message if the value is out of range, and none if it is in range or NaN."""
    if value < low:
        return [f"{what} is {value:.4g}, under {low:g}"]
    return [f"{what} is {value:.4g}, over {high:g}"] if value > high else []


def _r_squared(ladder: dict[str, float]) -> float:
    """Returns the R² of the positive controls' log counts against their log concentrations."""
    if len(ladder) < 3:
        return math.nan
    logs = np.log2([[FEMTOMOLAR[name], max(1, count)] for name, count in ladder.items()]).T
    _, log_counts = logs
    # Counts that stay flat or fall as the concentration rises get an R² of 0.
    return max(0.0, float(np.corrcoef(logs)[0, 1])) ** 2 if np.ptp(log_counts) else 0.0
