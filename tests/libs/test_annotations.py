import gzip
import json
import zipfile

import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from mucosa.libs.annotations import Shape, asap_text, geojson_text, read_annotations
from mucosa.libs.annotations.asap import parse_asap
from mucosa.libs.annotations.geojson import parse_geojson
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


corners = st.tuples(*[st.integers(0, 40).map(lambda quarter: quarter / 4)] * 2)
boxes = st.lists(corners, min_size=2, max_size=2).map(lambda two: shapely.MultiPoint(two).envelope)


@given(
    st.lists(boxes.filter(lambda box: box.area), min_size=1, max_size=3),
    st.text(st.characters(categories=["L", "N", "P", "S"]), min_size=1).filter("None".__ne__),
)
def test_any_area_with_holes_and_any_label_read_back(holes, label):
    area = shapely.box(-1, -2, 11, 13) - shapely.union_all(holes)
    for shapes in (
        parse_geojson(geojson_text([Shape(label, area)], (3, 5)), (3, 5)),
        parse_asap(asap_text([Shape(label, area)])),
    ):
        parts = [
            part for shape in shapes for part in shapely.get_parts(shape.geometry) if part.area
        ]
        assert {shape.label for shape in shapes} == {label}
        assert (shapely.union_all(parts) ^ area).area < 1e-9


def test_an_outline_that_overshoots_its_start_has_no_hole():
    corners = [(0, 2), (10, 2), (10, 10), (2, 10), (2, 3), (12, 3), (12, 12), (0, 12)]
    (outline,) = parse_asap(asap_text([Shape("Mucosa", shapely.Polygon(corners))]))
    assert outline.geometry.contains(shapely.Point(6, 6))


def test_qupath_counts_from_the_scans_bounds(tmp_path):
    (path := tmp_path / "a.geojson").write_text(geojson_text(SHAPES[:1], origin=(4, 8)))
    assert read_annotations(path)[0].geometry == shapely.Point(6.5, 12)
    assert read_annotations(path, origin=(4, 8))[0].geometry == SHAPES[0].geometry


def test_asap_with_decimal_commas(tmp_path):
    (path := tmp_path / "a.xml").write_text(asap_text(SHAPES[:1]).replace("10.5", "10,5"))
    assert read_annotations(path)[0].geometry.centroid.x == 10.5


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.xml", "<Annotations/>", "is ImageScope XML"),
        ("a.ndpi.ndpa", "<annotations/>", "NDPA"),
        ("a.xml", "<ASAP", "cut short"),
        ("a.geojson", "{}", "without a proper geometry"),
        ("a.geojson", "[3]", "without a proper geometry"),
        ("a.geojson", "", "empty"),
        ("a.zip", "PK", "damaged"),
    ],
)
def test_a_malformed_file_is_named_with_its_cause(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=f"{name} .*{cause}"):
        read_annotations(tmp_path / name)


def test_qupaths_compressed_exports(tmp_path):
    (tmp_path / "a.geojson.gz").write_bytes(gzip.compress(geojson_text(SHAPES).encode()))
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.geojson", geojson_text(SHAPES))
        archive.writestr("__MACOSX/._a.geojson", "junk")
    for name in ("a.geojson.gz", "a.zip"):
        cell, ring = read_annotations(tmp_path / name)
        assert cell == SHAPES[0] and ring.geometry.equals(SHAPES[1].geometry)


def test_a_zip_with_a_password_is_refused_as_such(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.geojson", "[]")
        archive.getinfo("a.geojson").flag_bits |= 1
    with pytest.raises(InputError, match=r"a\.zip cannot be unpacked .*password"):
        read_annotations(tmp_path / "a.zip")


def test_nested_objects_arrows_and_lines_that_nearly_close():
    line = shapely.LineString([(0, 0), (90, 0), (90, 90), (0, 90), (0, 3)])
    arrow = shapely.LineString([(80, 20), (10, 20)])
    area, cell = json.loads(geojson_text([Shape("Area", line), Shape("Cell", arrow)]))["features"]
    cell["properties"]["metadata"] = {"arrowhead": ">"}
    area["properties"]["childObjects"] = [cell]
    root = {"geometry": None, "properties": {"childObjects": [area]}}
    area, cell = parse_geojson(json.dumps(root), (0, 0))
    assert (area.geometry.area, cell) == (90**2, Shape("Cell", shapely.Point(10, 20)))


def test_real_exports(real_data):
    files = [*real_data.glob("formats/*.xml"), *real_data.glob("formats/*.geojson")]
    read = {file.name: read_annotations(file) for file in files}
    assert len(read) == 7
    for shapes in read.values():
        assert shapes
        assert all(shape.geometry.is_valid for shape in shapes)
    assert {shape.label for shape in read["CMU-1_classification.xml"]} == {"benign", "malignant"}
