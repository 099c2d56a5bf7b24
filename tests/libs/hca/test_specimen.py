import numpy as np
import pandas as pd
import pytest

from mucosa.libs.hca.findings import Findings, SearchCoverage
from mucosa.libs.hca.specimen import judge, rank
from mucosa.libs.manifest import Specimen
from mucosa.libs.slides import open_slide
from mucosa.libs.slides.sections import sections_of
from mucosa.libs.slides.tissue import find_tissue
from tests.helpers import GLASS, tissue, write_tiff

GOOD = SearchCoverage(submucosa_mm2=3, searched_mm2={"Submucosa": 3})
THIN = SearchCoverage(submucosa_mm2=1.5, searched_mm2={"Submucosa": 1.5})
BLANK = SearchCoverage(problems=["b is blank"], blank=True)
BROKEN = SearchCoverage(problems=["c is truncated"])


def findings(rows, survey=GOOD):
    table = pd.DataFrame(rows, columns=["x", "y", "score"], dtype=float)
    return Findings(survey, table.assign(layer="Submucosa", type="Ganglion cell", section=1))


def result_of(surveys, slides=None):
    return judge(Specimen("c", "s"), surveys, rank(slides or {}), 2, 0.5)


@pytest.mark.parametrize(
    ("surveys", "status"),
    [
        ([GOOD, THIN], "ok"),
        ([THIN] * 9, "inadequate"),
        ([BLANK], "inadequate"),
        ([], "inadequate"),
        ([GOOD, BLANK], "incomplete"),
        ([GOOD, BROKEN], "incomplete"),
        ([THIN, BROKEN], "incomplete"),
    ],
)
def test_status(surveys, status):
    result = result_of(surveys)
    assert result.status == status
    assert bool(result.reasons) == (result.top3_score is None) == (status != "ok")


def test_squamous_epithelium_means_that_a_biopsy_may_be_too_low():
    result = result_of([GOOD, GOOD.model_copy(update={"squamous_mm2": 0.3})])
    assert result.status == "inadequate"
    assert "may be too low" in result.reasons[0]


def test_adequate_sections_are_counted_over_all_slides():
    slides = [GOOD.model_copy(update={"submucosa_mm2_by_section": [3, 2, 1.9]})] * 2
    assert (result_of(slides).adequate_sections, result_of(slides).sections) == (4, 6)


def test_the_top_three_come_from_all_slides():
    slides = {
        "a": findings([(0, 0, 0.9), (500, 0, 0.1)]),
        "b": findings([(0, 0, 0.6), (500, 0, 0.3)]),
    }
    result = result_of([GOOD], slides)
    assert (result.top3_score, result.sets) == (pytest.approx(0.6), 2)


def test_at_most_36_images_of_distinct_cells():
    rows = [(200 * (n // 2) + 15 * (n % 2), 0, 1 - n / 200) for n in range(100)]
    shown = rank({"a": findings(rows)}).query("image > 0")
    assert shown["image"].tolist() == list(range(1, 37))
    assert shown["x"].tolist() == [200 * n for n in range(36)]


def test_a_spot_in_two_sections_is_marked_and_yields_its_place(tmp_path):
    piece = np.pad(tissue(200, 300, grain=6), [(50, 50), (50, 50), (0, 0)], constant_values=GLASS)
    surveys = []
    for pixels in (piece, piece[::-1, ::-1]):
        found = find_tissue(open_slide(write_tiff(tmp_path / "a.tif", pixels, 8)))
        surveys.append(SearchCoverage(mpp=8, sections=sections_of(found, {1})))
    first = findings([(100, 100, 0.9), (200, 200, 0.75)], surveys[0])
    ranked = rank({"a": first, "b": findings([(301, 199, 0.85)], surveys[1])})
    assert ranked["recurs"].tolist() == [True, True, False]
    assert ranked["image"].tolist() == [1, 3, 2]
