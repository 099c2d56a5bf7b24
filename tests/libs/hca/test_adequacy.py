import cv2
import numpy as np
import pytest

from mucosa.libs.cells.layers import Layers
from mucosa.libs.hca.adequacy import measure_adequacy
from mucosa.libs.hca.anatomy import (
    BOWEL,
    MUCOSA,
    MUSCULARIS,
    MUSCULARIS_MUCOSAE,
    OTHER,
    SQUAMOUS,
    SUBMUCOSA,
)
from mucosa.libs.hca.search import search_specimens
from mucosa.libs.slides.raster import Raster

GLASS = "glass"
ROW_MM2 = 0.016 * 3.2


def measure(*bands, unsearched_rows=0, probability=255):
    """Measures a map of bands of (layer, thickness in 16 µm rows), each 3.2 mm long."""
    names = (*BOWEL.layers, GLASS)
    rows = np.concatenate([[names.index(name)] * thickness for name, thickness in bands])
    probabilities = np.repeat(
        probability * np.eye(len(names), dtype=np.uint8)[rows, None, :-1], 200, axis=1
    )
    tissue = probabilities.any(-1)
    sections = Raster(cv2.connectedComponents(tissue.view(np.uint8))[1], 16)
    searched = tissue.copy()
    searched[len(rows) - unsearched_rows :] = False
    return measure_adequacy(
        Layers(BOWEL.layers, sections.with_values(tissue), probabilities), sections, searched
    )


@pytest.mark.parametrize(
    ("bands", "rows"),
    [
        ([(MUCOSA, 30), (MUSCULARIS_MUCOSAE, 5), (SUBMUCOSA, 50)], [50]),
        ([(SUBMUCOSA, 100)], [0]),
        ([(OTHER, 30), (SUBMUCOSA, 100)], [0]),
        ([(MUCOSA, 30), (GLASS, 2), (SUBMUCOSA, 100)], [0, 0]),
        ([(GLASS, 2), (SUBMUCOSA, 4), (MUCOSA, 30), (SUBMUCOSA, 4), (GLASS, 2)], [0]),
        ([(MUCOSA, 30), (SUBMUCOSA, 20), (MUSCULARIS, 40), (SUBMUCOSA, 100)], [20]),
        ([(MUCOSA, 8), (SUBMUCOSA, 200)], [40]),
        ([(MUCOSA, 30), (SUBMUCOSA, 20), (GLASS, 9), (MUCOSA, 30), (SUBMUCOSA, 30)], [30, 20]),
    ],
    ids=[
        "a biopsy",
        "fat alone",
        "another organ",
        "two fragments",
        "a rim",
        "fat behind muscle",
        "a scrap of mucosa on fat",
        "serial sections",
    ],
)
def test_only_submucosa_under_the_sections_own_mucosa_counts(bands, rows):
    assert measure(*bands).submucosa_mm2 == pytest.approx(np.multiply(rows, ROW_MM2))


def test_unsearched_submucosa_does_not_count():
    found = measure((MUCOSA, 30), (SUBMUCOSA, 50), unsearched_rows=20)
    assert found.submucosa_mm2 == pytest.approx([30 * ROW_MM2])


def test_squamous_epithelium_is_measured_unless_it_is_a_speck_of_the_lining():
    assert measure((SQUAMOUS, 10), (MUCOSA, 30)).squamous_mm2 == pytest.approx(10 * ROW_MM2)
    assert measure((SQUAMOUS, 10), (MUCOSA, 900)).squamous_mm2 == 0


def test_a_lining_that_the_net_is_unsure_of_counts_for_nothing():
    """A lymph node in fat is mapped like this: as mucosa, but without confidence."""
    found = measure((SQUAMOUS, 10), (MUCOSA, 30), (SUBMUCOSA, 50), probability=200)
    assert (found.submucosa_mm2, found.squamous_mm2) == ([0], 0)


def test_unsure_squamous_epithelium_counts_at_the_surface():
    found = measure((GLASS, 3), (SQUAMOUS, 10), (SUBMUCOSA, 50), probability=160)
    assert found.squamous_mm2 == pytest.approx(10 * ROW_MM2)


def test_the_starter_warns_of_an_inflamed_esophagus_that_it_never_saw(real_data):
    (search,) = search_specimens(real_data / "esophagus/eoe.tif")
    assert "may be too low" in search.result.reasons[-1]
