"""ASAP's XML. A shape's class is its group."""

from collections.abc import Iterable
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import shapely
from defusedxml import ElementTree
from shapely.geometry.polygon import orient

from mucosa.libs.annotations.shape import Shape

COLOUR = "#00c853"


def parse_asap(content: bytes) -> list[Shape]:
    root = ElementTree.fromstring(content)
    if root.tag != "ASAP_Annotations":
        raise ValueError(f"its root is <{root.tag}>")
    shapes = []
    for annotation in root.iter("Annotation"):
        corners = sorted(annotation.iter("Coordinate"), key=lambda each: int(each.attrib["Order"]))
        # ASAP writes numbers in the computer's language.
        points = [[float(each.attrib[axis].replace(",", ".")) for axis in "XY"] for each in corners]
        kind, group = annotation.get("Type"), annotation.get("PartOfGroup", "None")
        if kind == "Measurement" or not points:
            continue
        is_outline = kind not in {"Dot", "PointSet"} and len(points) > 2
        geometry = shapely.Polygon(points) if is_outline else shapely.MultiPoint(points)
        # By how the line winds, so that neither a cut nor a loop drawn by hand makes a hole.
        valid = shapely.make_valid(geometry, method="structure")
        shapes.append(Shape("" if group == "None" else group, valid))
    return shapes


def asap_text(shapes: Iterable[Shape]) -> str:
    root = Element("ASAP_Annotations")
    annotations, groups = SubElement(root, "Annotations"), SubElement(root, "AnnotationGroups")
    labels = set()
    for each in shapes:
        labels.add(each.label)
        for part in shapely.get_parts(each.geometry):
            annotation = SubElement(
                annotations,
                "Annotation",
                Name=each.name or f"Annotation {len(annotations)}",
                Type="Dot" if isinstance(part, shapely.Point) else "Polygon",
                PartOfGroup=each.label,
                Color=COLOUR,
            )
            coordinates = SubElement(annotation, "Coordinates")
            for order, (x, y) in enumerate(_one_path(part)):
                SubElement(coordinates, "Coordinate", Order=str(order), X=str(x), Y=str(y))
    for label in sorted(labels):
        group = SubElement(groups, "Group", Name=label, PartOfGroup="None", Color=COLOUR)
        SubElement(group, "Attributes")
    indent(root)
    return tostring(root, encoding="unicode", xml_declaration=True)


def _one_path(part: shapely.Point | shapely.Polygon) -> list[tuple[float, ...]]:
    """ASAP has no holes, so each is reached by a cut from the outline's first corner."""
    if isinstance(part, shapely.Point):
        return list(part.coords)
    polygon = orient(part)
    path = list(polygon.exterior.coords)
    for hole in polygon.interiors:
        path += [*hole.coords, path[0]]
    return path[:-1]
