import pytest
import shapely

from mucosa.libs.annotations import Shape, asap_text, geojson_text, read_annotations
from mucosa.libs.errors import InputError

SHAPES = [
    Shape("Ganglion cell", shapely.Point(10.5, 20)),
    Shape('<b>"Ü" & co', shapely.box(0, 0, 90, 90) - shapely.box(30, 30, 60, 60)),
]


@pytest.mark.parametrize(("name", "text"), [("a.geojson", geojson_text), ("a.XML", asap_text)])
def test_written_shapes_read_back(tmp_path, name, text):
    (tmp_path / name).write_text(text(SHAPES), encoding="utf-8-sig")
    cell, ring = read_annotations(tmp_path / name)
    assert [cell.label, ring.label] == [shape.label for shape in SHAPES]
    assert cell.geometry.centroid == SHAPES[0].geometry
    assert ring.geometry.area == 90**2 - 30**2


def test_qupath_counts_from_the_scans_bounds(tmp_path):
    (path := tmp_path / "a.geojson").write_text(geojson_text(SHAPES[:1], origin=(4, 8)))
    assert read_annotations(path)[0].geometry == shapely.Point(6.5, 12)
    assert read_annotations(path, origin=(4, 8))[0].geometry == SHAPES[0].geometry


def test_asap_with_decimal_commas(tmp_path):
    (path := tmp_path / "a.xml").write_text(asap_text(SHAPES[:1]).replace("10.5", "10,5"))
    assert read_annotations(path)[0].geometry.centroid.x == 10.5


@pytest.mark.parametrize(
    ("name", "text"),
    [("a.xml", "<Annotations/>"), ("a.xml", "<ASAP"), ("a.geojson", "{}"), ("a.geojson", "")],
)
def test_a_malformed_file_is_named(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=f"{name} is not valid"):
        read_annotations(tmp_path / name)


def test_real_exports(real_data):
    files = [*real_data.glob("formats/*.xml"), *real_data.glob("formats/*.geojson")]
    read = {file.name: read_annotations(file) for file in files}
    assert len(read) == 7
    assert all(each and all(shape.geometry.is_valid for shape in each) for each in read.values())
    assert {shape.label for shape in read["CMU-1_classification.xml"]} == {"benign", "malignant"}
