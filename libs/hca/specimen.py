"""Puts a specimen's slides together: its status, its ranking, and the sets that a reader sees."""

import math
from collections import Counter
from collections.abc import Mapping

import numpy as np
import pandas as pd
from pydantic import BaseModel

from mucosa.libs.cells.peaks import distinct
from mucosa.libs.hca.findings import COLUMNS, Findings, Funnel, SearchCoverage
from mucosa.libs.hca.serial_sections import spots_of
from mucosa.libs.manifest import Specimen
from mucosa.libs.status import Status, conclude

SETS = 12
SET_SIZE = 3
# Two peaks nearer than this may be on one large cell.
DISTINCT_CELLS_UM = 25
# The sets are chosen among the best candidates, and only those are compared across sections.
SHORTLIST = 4 * SETS * SET_SIZE
# A spot's later candidates are ranked for the sets as if their odds were this much lower.
REPEAT_ODDS = 0.25


class SpecimenResult(BaseModel, frozen=True):
    """Holds a specimen's status, scores and areas, as `summary.json` has them."""

    case: str
    specimen: str
    status: Status
    reasons: list[str]
    # Each of its slides that is of another stain has a note here.
    left_out: list[str] = []
    # These are None, and not zero, if nothing was found and the status is not ok.
    top3_score: float | None
    best_score: float | None
    searched_mm2: float
    searched_mm2_by_layer: dict[str, float]
    unsearched_mm2: float
    submucosa_mm2: float
    # These are None in the results of a release that did not count them.
    sections: int | None = None
    adequate_sections: int | None = None
    likely_by_type: dict[str, int]
    sets: int
    funnel: Funnel


def rank(slides: Mapping[str, Findings]) -> pd.DataFrame:
    """Returns the candidates of all slides, best first, and chooses those for the sets.

    `image` numbers the chosen ones from 1, and is 0 for the rest. `recurs` marks those at a spot
    that has a candidate in another section too.
    """
    # Without any slide, empty findings give the table its columns.
    frames = [
        findings.candidates[list(COLUMNS)].reset_index(names="rank_on_slide").assign(slide=name)
        for name, findings in (slides or {"": Findings(SearchCoverage())}).items()
    ]
    ranked = pd.concat(frames).sort_values(
        "score", ascending=False, kind="stable", ignore_index=True
    )
    surveys = {name: findings.survey for name, findings in slides.items()}
    best = ranked[:SHORTLIST]
    spots = spots_of(best, surveys)
    is_distinct = pd.Series(True, best.index)
    for name, on_slide in best.groupby("slide"):
        points_um = on_slide[["x", "y"]].to_numpy() * surveys[str(name)].mpp
        is_distinct[on_slide.index] = distinct(points_um, DISTINCT_CELLS_UM)
    repeats = spots[is_distinct].groupby("spot").cumcount()
    scores = best["score"][is_distinct]
    odds = scores / (1 - scores).clip(lower=1e-9) * REPEAT_ODDS**repeats
    shown = odds.sort_values(ascending=False, kind="stable").index[: SETS * SET_SIZE]
    images = pd.Series(np.arange(len(shown)) + 1, shown)
    ranked["image"] = images.reindex(ranked.index, fill_value=0)
    ranked["recurs"] = spots["recurs"].reindex(ranked.index, fill_value=False).astype(bool)
    return ranked


def judge(
    specimen: Specimen,
    surveys: list[SearchCoverage],
    ranked: pd.DataFrame,
    min_submucosa_mm2: float,
    likely: float,
) -> SpecimenResult:
    """Returns a specimen's status and scores, from its slides' surveys and the table of `rank`.

    One section alone must show `min_submucosa_mm2`. A score of `likely` or more counts as a cell.
    """
    submucosa_mm2 = max((survey.submucosa_mm2 for survey in surveys), default=0.0)
    sections_mm2 = [mm2 for survey in surveys for mm2 in survey.submucosa_mm2_by_section]
    squamous_mm2 = sum(survey.squamous_mm2 for survey in surveys)
    by_layer: Counter[str] = Counter()
    for survey in surveys:
        by_layer.update(survey.searched_mm2)
    shortfalls = []
    if submucosa_mm2 < min_submucosa_mm2 or not by_layer.total():
        shortfalls.append(
            f"its best section shows {submucosa_mm2:.2f} mm² of submucosa under mucosa, "
            f"and {min_submucosa_mm2:g} mm² are needed"
        )
    if squamous_mm2:
        shortfalls.append(
            f"it shows {squamous_mm2:.2f} mm² of squamous epithelium, so it may be too low: "
            "near the dentate line, few ganglion cells are normal"
        )
    status, reasons = conclude(surveys, shortfalls)
    scores = ranked["score"]
    score_if_empty = 0.0 if status == Status.OK else None
    return SpecimenResult(
        case=specimen.case,
        specimen=specimen.name,
        status=status,
        reasons=reasons,
        top3_score=scores[:3].mean() if len(scores) else score_if_empty,
        best_score=scores.max() if len(scores) else score_if_empty,
        searched_mm2=round(by_layer.total(), 3),
        searched_mm2_by_layer={name: round(mm2, 3) for name, mm2 in by_layer.items()},
        unsearched_mm2=round(sum(survey.unsearched_mm2 for survey in surveys), 3),
        submucosa_mm2=round(submucosa_mm2, 3),
        sections=len(sections_mm2),
        adequate_sections=sum(mm2 >= min_submucosa_mm2 for mm2 in sections_mm2),
        likely_by_type=Counter(ranked["type"][scores >= likely]),
        sets=math.ceil(np.count_nonzero(ranked["image"]) / SET_SIZE),
        funnel=sum((survey.funnel for survey in surveys), Funnel()),
    )
