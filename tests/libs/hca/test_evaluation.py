from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import shapely

from mucosa.libs.annotations import Shape
from mucosa.libs.arrays import sigmoid
from mucosa.libs.cells.labels import read_labels
from mucosa.libs.hca.anatomy import BOWEL, GANGLION, IMMATURE
from mucosa.libs.hca.context import ContextModel, neighbour_support
from mucosa.libs.hca.evaluation.matches import match_candidates
from mucosa.libs.hca.evaluation.metrics import breakdown, search_metrics, specimen_ranks
from mucosa.libs.hca.findings import Findings, SearchCoverage
from mucosa.libs.hca.training.calibration import calibrate
from tests.helpers import annotated, tissue, write_tiff

# The points lie on the centres of 25 µm windows, so each takes exactly one from the negatives.
SHAPES = [
    Shape("Area of interest", shapely.box(0, 0, 1000, 1000)),
    Shape("Mucosa", shapely.box(0, 900, 1000, 1000)),
    Shape(GANGLION, shapely.MultiPoint([(112.5, 112.5), (312.5, 112.5), (512.5, 112.5)])),
    Shape(IMMATURE, shapely.Point(712.5, 112.5)),
    Shape("Uncertain", shapely.Point(112.5, 512.5)),
]
CANDIDATES = [
    (1100, 100, 0.99),  # outside the area: unknown
    (115, 510, 0.95),  # on the uncertain point: ignored
    (500, 950, 0.9),  # false, in the mucosa
    (120, 112, 0.8),  # true
    (300, 700, 0.7),  # false
    (712, 112, 0.6),  # true, immature
    (332, 112, 0.55),  # false: 19 µm off
    (512, 112, 0.2),  # true
]


@pytest.fixture
def matches(tmp_path):
    path = write_tiff(tmp_path / "a.tif", tissue(1000, 1200), 1)
    table = pd.DataFrame(CANDIDATES, columns=["x", "y", "score"], dtype=float)
    found = Findings(SearchCoverage(), table.assign(layer="Submucosa", type=GANGLION, section=1))
    return match_candidates(read_labels(annotated(path, SHAPES), None, BOWEL, {}), found)


def counts(proportion):
    return proportion.count, proportion.total


def test_metrics_of_a_worked_example(matches):
    result = search_metrics("all", [matches], likely=0.5)
    assert result.area_mm2 == 1
    assert counts(result.sensitivity) == (2, 4)
    assert counts(result.specificity) == (1592, 1595)
    assert counts(result.sensitivity_at_99_specificity) == (3, 4)
    assert counts(result.sensitivity_at_2_per_mm2) == (2, 4)
    assert result.average_precision == (1 / 2 + 2 / 4 + 3 / 6) / 4
    assert [result.specimens_in_first_set.count, result.specimens_in_3_sets.count] == [0, 1]


def test_ranks_count_everything_that_a_reader_would_see(matches):
    (specimen,) = specimen_ranks([matches])
    assert specimen.first_true_rank == 4
    assert specimen.first_true_set == 2
    assert specimen.shown_from_mucosa == 1


def test_the_cells_of_a_failed_slide_are_missed(matches):
    failed = match_candidates(matches.slide, Findings.failed("unreadable"))
    assert counts(search_metrics("all", [failed], 0.5).sensitivity_at_99_specificity) == (0, 4)


def test_groups(matches):
    entry = replace(matches.slide.entry, name="b", patient="q", scanner="UFS", age="3 weeks")
    infant = replace(matches, slide=replace(matches.slide, entry=entry))
    rows = {
        metrics.group: counts(metrics.sensitivity)
        for metrics in breakdown("slides", [matches, infant], 0.5)
    }
    assert rows["slides, patient q"] == rows["slides, scanner UFS"] == (2, 4)
    assert rows["slides, age under 1 month"] == (2, 4)
    assert (rows[f"slides, {IMMATURE}"], rows[f"slides, {GANGLION}"]) == ((2, 2), (2, 6))


def test_calibration_recovers_the_true_odds(matches):
    rng = np.random.default_rng(0)
    names = list(ContextModel().weights)
    evidence = pd.DataFrame(0.0, range(5000), names).assign(look=rng.normal(-1, 1, 5000))
    truth = sigmoid(1.5 * evidence["look"].to_numpy() - 1)
    true = rng.random(5000) < truth
    held_out = replace(
        matches,
        findings=Findings(SearchCoverage(), evidence),
        candidates=pd.DataFrame({"true": true, "background": ~true}),
    )
    model = calibrate([held_out])
    assert model.calibrated
    assert np.abs(model.scores(evidence) - truth).max() < 0.06
    assert not calibrate([matches]).calibrated


def test_a_candidate_is_supported_by_its_neighbours_and_not_by_itself():
    points_um = np.array([[0.0, 0], [60, 0], [0, 300]])
    assert neighbour_support(points_um, np.array([0.0, -9, 9])).tolist() == [0, 0.5, 0]
