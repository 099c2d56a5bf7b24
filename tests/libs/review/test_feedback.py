import pytest
import shapely

from mucosa.libs.review.feedback import Opinion, resolve_marks
from mucosa.libs.review.marks import MarkIn


def said(user, kind, x=100, expert=False, **size):
    return Opinion(user, expert, MarkIn(slide=0, kind=kind, x=x, y=100, **size))


@pytest.mark.parametrize(
    ("opinions", "labels"),
    [
        ([said(1, "cell"), said(2, "cell", 108)], ["Ganglion cell"]),
        ([said(1, "cell"), said(2, "no cell")], ["Uncertain"]),
        ([said(1, "cell"), said(2, "no cell", expert=True)], ["Negative area"]),
        ([said(1, "no cell"), said(1, "immature cell")], ["Immature ganglion cell"]),
        ([said(1, "complete area", width=9, height=9)], ["Area of interest"]),
    ],
)
def test_opinions_on_one_spot_make_one_shape(opinions, labels):
    assert [each.label for each in resolve_marks(opinions, 0.5)] == labels


def test_a_rejected_neighbour_does_not_cover_a_cell():
    cell, rejected = resolve_marks([said(1, "cell"), said(1, "no cell", 125)], 0.5)
    assert rejected.geometry.contains(shapely.Point(125, 100))
    assert not rejected.geometry.intersects(cell.geometry)
