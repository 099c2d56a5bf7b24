import numpy as np
import pandas as pd
import pytest

from mucosa.libs.cells.layers import Layers
from mucosa.libs.eos.anatomy import EPITHELIUM, ESOPHAGUS, STROMA
from mucosa.libs.eos.detection import CountCoverage, Detections, best_section_mm2
from mucosa.libs.slides.raster import Raster
from tests.helpers import difference, tissue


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
    layers = Layers(ESOPHAGUS.layers, section.with_values(section.values > 0), probabilities)
    found = best_section_mm2(layers, layers.mask(ESOPHAGUS.layers[0]), section)
    assert found == pytest.approx(mm2, abs=0.01)


def detections_with_maps():
    rng = np.random.default_rng(0)
    coverage = CountCoverage(
        problems=["a.tif is torn"],
        fingerprint="abc",
        mpp=0.25,
        origin=(3, 4),
        size=(1920, 1280),
        best_section_mm2=0.07,
        epithelium_mask=rng.random((20, 30)) < 0.5,
        unsearched=rng.random((20, 30)) < 0.1,
        preview=tissue(40, 60),
    )
    cells = {
        "x": [10.25, 700.5],
        "y": [20.125, 900.0],
        "score": [0.9, 0.3],
        "layer": [EPITHELIUM, STROMA],
        "sure": [True, False],
        "layer_sure": [False, True],
    }
    return Detections(coverage, pd.DataFrame(cells))


@pytest.mark.parametrize("saved", [detections_with_maps(), Detections.failed("a.tif is lost")])
def test_detections_and_their_maps_load_as_they_were_saved(tmp_path, saved):
    saved.save(tmp_path / "record")
    loaded = Detections.load(tmp_path / "record")
    pd.testing.assert_frame_equal(loaded.cells, saved.cells)
    maps = {"epithelium_mask", "unsearched", "preview"}
    assert loaded.coverage.model_dump(exclude=maps) == saved.coverage.model_dump(exclude=maps)
    assert difference(loaded.coverage.preview, saved.coverage.preview) < 3
    for name in maps - {"preview"}:
        np.testing.assert_array_equal(
            getattr(loaded.coverage, name), getattr(saved.coverage, name), strict=True
        )
