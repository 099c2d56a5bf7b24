"""QuPath's GeoJSON: a collection, a bare list or one feature, with any objects nested in them."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

import shapely
from shapely.affinity import translate
from shapely.errors import ShapelyError
from shapely.geometry import mapping, shape

from mucosa.libs.annotations.shape import Shape, repaired

# The end of an arrow's line that its head is drawn at.
ARROW_TIPS = {"<": 0, ">": -1}


def parse_geojson(text: str, origin: tuple[int, int]) -> list[Shape]:
    """Raises `ValueError`, with the cause in words, if the text is not GeoJSON."""
    try:
        return list(_shapes(json.loads(text), origin))
    except json.JSONDecodeError as error:
        raise ValueError(f"it is empty, cut short or garbled at line {error.lineno}") from error
    except (AttributeError, LookupError, TypeError, ValueError, ShapelyError) as error:
        raise ValueError("it holds an object without a proper geometry or class") from error


def _shapes(node: Any, origin: tuple[int, int]) -> Iterator[Shape]:
    """Yields the shapes of a feature, a list or a collection, and of the objects nested in them."""
    if isinstance(node, list) or "features" in node:
        for each in node if isinstance(node, list) else node["features"]:
            yield from _shapes(each, origin)
        return
    properties = node.get("properties") or {}
    # The root of QuPath's hierarchy has no geometry.
    if node["geometry"] and not (geometry := translate(shape(node["geometry"]), *origin)).is_empty:
        arrowhead = (properties.get("metadata") or {}).get("arrowhead")
        if isinstance(geometry, shapely.LineString) and arrowhead in ARROW_TIPS:
            geometry = shapely.Point(geometry.coords[ARROW_TIPS[arrowhead]])
        yield Shape(_label(properties), repaired(geometry))
    yield from _shapes(properties.get("childObjects", []), origin)


def _label(properties: dict[str, Any]) -> str:
    named = properties.get("classification") or properties
    if isinstance(named, str):
        return named
    return str(named.get("name") or ": ".join(named.get("names", [])))


def geojson_text(shapes: Iterable[Shape], origin: tuple[int, int] = (0, 0)) -> str:
    features = [
        {
            "type": "Feature",
            "geometry": mapping(translate(each.geometry, -origin[0], -origin[1])),
            "properties": {
                "objectType": "annotation",
                "classification": {"name": each.label},
                **({"name": each.name} if each.name else {}),
                **({} if each.score is None else {"measurements": {"score": each.score}}),
            },
        }
        for each in shapes
    ]
    return json.dumps({"type": "FeatureCollection", "features": features})
