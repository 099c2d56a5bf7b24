"""Reads and writes QuPath's GeoJSON.

A file may hold a collection, a bare list or one feature, with any objects nested in them.
"""

import json
from collections.abc import Iterable, Iterator
from typing import Any

import shapely
import shapely.geometry
from shapely.affinity import translate
from shapely.errors import ShapelyError

from mucosa.libs.annotations.shape import Shape, repaired

# Each kind of arrowhead is drawn at this index of the arrow's line.
ARROW_TIPS = {"<": 0, ">": -1}


def parse_geojson(text: str, origin: tuple[int, int]) -> list[Shape]:
    """Returns the shapes in GeoJSON text, with `origin` added to their coordinates.

    It raises `ValueError`, with the cause in words, if the text is not GeoJSON.
    """
    try:
        return list(_shapes(json.loads(text), origin))
    except json.JSONDecodeError as error:
        raise ValueError(f"it is empty, cut short or garbled at line {error.lineno}") from error
    except (AttributeError, LookupError, TypeError, ValueError, ShapelyError) as error:
        raise ValueError("it holds an object without a proper geometry or class") from error


def _shapes(node: Any, origin: tuple[int, int]) -> Iterator[Shape]:
    """Yields the shapes of a feature, a list or a collection, and of the objects nested in them."""
    if isinstance(node, list) or "features" in node:
        features = node if isinstance(node, list) else node["features"]
        for feature in features:
            yield from _shapes(feature, origin)
        return
    properties = node.get("properties") or {}
    # The root of QuPath's hierarchy has no geometry.
    if node["geometry"]:
        geometry = translate(shapely.geometry.shape(node["geometry"]), *origin)
        if not geometry.is_empty:
            arrowhead = (properties.get("metadata") or {}).get("arrowhead")
            if isinstance(geometry, shapely.LineString) and arrowhead in ARROW_TIPS:
                geometry = shapely.Point(geometry.coords[ARROW_TIPS[arrowhead]])
            yield Shape(_label(properties), repaired(geometry))
    yield from _shapes(properties.get("childObjects", []), origin)


def _label(properties: dict[str, Any]) -> str:
    classification = properties.get("classification") or properties
    if isinstance(classification, str):
        return classification
    return str(classification.get("name") or ": ".join(classification.get("names", [])))


def geojson_text(shapes: Iterable[Shape], origin: tuple[int, int] = (0, 0)) -> str:
    """Returns the shapes as a QuPath feature collection, with coordinates counted from `origin`."""
    origin_x, origin_y = origin
    features = []
    for shape in shapes:
        geometry = shapely.geometry.mapping(translate(shape.geometry, -origin_x, -origin_y))
        properties: dict[str, Any] = {
            "objectType": "annotation",
            "classification": {"name": shape.label},
        }
        if shape.name:
            properties["name"] = shape.name
        if shape.score is not None:
            properties["measurements"] = {"score": shape.score}
        features.append({"type": "Feature", "geometry": geometry, "properties": properties})
    return json.dumps({"type": "FeatureCollection", "features": features})
