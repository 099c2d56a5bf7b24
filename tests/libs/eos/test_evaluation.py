import pandas as pd
import shapely

from mucosa.libs.annotations import Shape
from mucosa.libs.cells.labels import read_labels
from mucosa.libs.eos.anatomy import ESOPHAGUS
from mucosa.libs.eos.detection import CountCoverage, Detections
from mucosa.libs.eos.evaluation import evaluate
from mucosa.libs.eos.settings import Counting
from tests.helpers import annotated, tissue, write_tiff


def test_what_counts_as_found_false_and_unknown(tmp_path):
    shapes = [
        Shape("Area of interest", shapely.box(0, 0, 400, 400)),
        *(Shape("Eosinophil", shapely.Point(x, 100)) for x in (100, 200, 300, 500)),
        Shape("Uncertain", shapely.Point(100, 300)),
    ]
    entry = annotated(write_tiff(tmp_path / "a.tif", tissue(), mpp=1), shapes, peak_count=40)
    found = {
        "on a cell": (103, 100, True),
        "on the same cell": (99, 100, True),
        "too far": (205, 100, True),
        "on an uncertain one": (100, 302, True),
        "on a cell outside the area": (500, 100, True),
        "outside the area": (600, 300, True),
        "doubtful": (300, 100, False),
    }
    cells = pd.DataFrame(found.values(), columns=["x", "y", "sure"])
    pair = read_labels(entry, None, ESOPHAGUS, {}), Detections(CountCoverage(read=False), cells)
    result = evaluate([pair], Counting(), match_um=4)
    assert (result.overall.precision.total, result.overall.recall.total) == (3, 3)
    assert result.overall.f1 == round(1 / 3, 4)
    (area,) = result.areas
    assert (area.found, area.found_with_doubtful, area.labelled, area.error) == (4, 5, 3, 0)
    assert (result.calls_agreeing.count, result.calls_agreeing.total) == (0, 1)
