"""QuPath's GeoJSON: a collection, a bare list or one feature."""

import json
from collections.abc import Iterable
from typing import Any

import shapely
from shapely.affinity import translate
from shapely.geometry import mapping, shape

from mucosa.libs.annotations.shape import Shape


def parse_geojson(content: bytes, origin: tuple[int, int]) -> list[Shape]:
    document = json.loads(content)
    features = document if isinstance(document, list) else document.get("features", [document])
    return [
        Shape(_label(feature.get("properties") or {}), shapely.make_valid(geometry))
        for feature in features
        for geometry in [translate(shape(feature["geometry"]), *origin)]
    ]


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
