"""Reads and writes ASAP's XML, in which a shape's class is its group."""

from collections.abc import Iterable
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import shapely
from defusedxml import ElementTree
from shapely.geometry.base import BaseGeometry
from shapely.geometry.polygon import orient

from mucosa.libs.annotations.shape import Shape, repaired

COLOUR = "#00c853"
OTHER_ROOTS = {"Annotations": "ImageScope XML", "annotations": "NDP.view's NDPA"}


def parse_asap(text: str) -> list[Shape]:
    """Returns the shapes in the text of an ASAP file.

    It raises `ValueError`, with the cause in words, if the text is not ASAP's XML.
    """
    try:
        root = ElementTree.fromstring(text)
    except ElementTree.ParseError as error:
        raise ValueError(f"it is cut short or garbled at line {error.position[0]}") from error
    if root.tag != "ASAP_Annotations":
        other = OTHER_ROOTS.get(root.tag, f"XML of another kind, <{root.tag}>")
        raise ValueError(f"it is {other}; import it into QuPath, and export GeoJSON")
    shapes = []
    for annotation in root.iter("Annotation"):
        kind = annotation.get("Type")
        if kind == "Measurement":
            continue
        points = _points(annotation)
        if not points:
            continue
        if kind in {"Dot", "PointSet"} or len(points) == 1:
            geometry: BaseGeometry = shapely.MultiPoint(points)
        elif len(points) == 2:
            geometry = shapely.LineString(points)
        else:
            geometry = shapely.Polygon(points)
        group = annotation.get("PartOfGroup", "None")
        shapes.append(Shape("" if group == "None" else group, repaired(geometry)))
    return shapes


def _points(annotation: Element) -> list[list[float]]:
    try:
        corners = sorted(annotation.iter("Coordinate"), key=lambda node: int(node.attrib["Order"]))
        # ASAP writes numbers in the computer's locale, so they may have a decimal comma.
        return [[float(node.attrib[axis].replace(",", ".")) for axis in "XY"] for node in corners]
    except (KeyError, ValueError) as error:
        raise ValueError(f"a corner of '{annotation.get('Name')}' has no numbers") from error


def asap_text(shapes: Iterable[Shape]) -> str:
    """Returns points and polygons as ASAP XML, with one group for each label."""
    root = Element("ASAP_Annotations")
    annotations = SubElement(root, "Annotations")
    groups = SubElement(root, "AnnotationGroups")
    labels = set()
    for shape in shapes:
        labels.add(shape.label)
        for part in shapely.get_parts(shape.geometry):
            annotation = SubElement(
                annotations,
                "Annotation",
                Name=shape.name or f"Annotation {len(annotations)}",
                Type="Dot" if isinstance(part, shapely.Point) else "Polygon",
                PartOfGroup=shape.label,
                Color=COLOUR,
            )
            coordinates = SubElement(annotation, "Coordinates")
            for order, (x, y) in enumerate(_single_path(part)):
                SubElement(coordinates, "Coordinate", Order=str(order), X=str(x), Y=str(y))
    for label in sorted(labels):
        group = SubElement(groups, "Group", Name=label, PartOfGroup="None", Color=COLOUR)
        SubElement(group, "Attributes")
    indent(root)
    return tostring(root, encoding="unicode", xml_declaration=True)


def _single_path(part: shapely.Point | shapely.Polygon) -> list[tuple[float, ...]]:
    """Returns the coordinates of a point or a polygon as one path.

    ASAP has no holes, so each hole is reached by a cut from the outline's first corner.
    """
    if isinstance(part, shapely.Point):
        return list(part.coords)
    polygon = orient(part)
    path = list(polygon.exterior.coords)
    for hole in polygon.interiors:
        path += [*hole.coords, path[0]]
    return path[:-1]
