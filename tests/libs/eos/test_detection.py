import numpy as np
import pytest

from mucosa.libs.cells.layers import Layers
from mucosa.libs.eos.anatomy import ESOPHAGUS
from mucosa.libs.eos.detection import best_section_mm2
from mucosa.libs.slides.raster import Raster


@pytest.mark.parametrize(
    ("first", "rest", "mm2"),
    [
        ((250, 5, 0), (0, 255, 0), 0.4),
        ((200, 55, 0), (0, 255, 0), 0),
        ((250, 5, 0), (0, 0, 255), 0),
    ],
)
def test_doubtful_epithelium_or_some_amid_bowel_is_no_biopsy(first, rest, mm2):
    probabilities = np.full((100, 100, 3), rest, np.uint8)
    probabilities[:40] = first
    section = Raster(np.ones((100, 100), int), 10)
    layers = Layers(ESOPHAGUS.layers, section.like(section.values > 0), probabilities)
    found = best_section_mm2(layers, layers.mask(ESOPHAGUS.layers[0]), section)
    assert found == pytest.approx(mm2, abs=0.01)
