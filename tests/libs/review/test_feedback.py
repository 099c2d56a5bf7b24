import pytest
import shapely

from mucosa.libs.review.feedback import ReviewerMark, resolve_marks
from mucosa.libs.review.marks import MarkIn


def mark_by(user, kind, x=100, expert=False, **size):
    return ReviewerMark(user, expert, MarkIn(slide=0, kind=kind, x=x, y=100, **size))


@pytest.mark.parametrize(
    ("marks", "labels"),
    [
        ([mark_by(1, "cell"), mark_by(2, "cell", 108)], ["Ganglion cell"]),
        ([mark_by(1, "cell"), mark_by(2, "no cell")], ["Uncertain"]),
        ([mark_by(1, "cell"), mark_by(2, "no cell", expert=True)], ["Negative area"]),
        ([mark_by(1, "no cell"), mark_by(1, "immature cell")], ["Immature ganglion cell"]),
        ([mark_by(1, "complete area", width=9, height=9)], ["Area of interest"]),
    ],
)
def test_marks_on_one_spot_make_one_shape(marks, labels):
    assert [shape.label for shape in resolve_marks(marks, 0.5)] == labels


def test_a_rejected_neighbour_does_not_cover_a_cell():
    cell, rejected = resolve_marks([mark_by(1, "cell"), mark_by(1, "no cell", 125)], 0.5)
    assert rejected.geometry.contains(shapely.Point(125, 100))
    assert not rejected.geometry.intersects(cell.geometry)
