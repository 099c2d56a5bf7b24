"""QuPath GeoJSON and ASAP XML, read and written."""

from mucosa.libs.annotations.asap import asap_text, parse_asap
from mucosa.libs.annotations.geojson import geojson_text, parse_geojson
from mucosa.libs.annotations.shape import Shape
from mucosa.libs.errors import InputError
from mucosa.libs.files import Location

__all__ = ["Shape", "asap_text", "geojson_text", "read_annotations"]


def read_annotations(path: Location, origin: tuple[int, int] = (0, 0)) -> list[Shape]:
    """Shapes in level-0 pixels. `origin` is the slide's, which QuPath counts from."""
    try:
        content = path.read_bytes()
        is_asap = path.suffix.lower() == ".xml"
        return parse_asap(content) if is_asap else parse_geojson(content, origin)
    except FileNotFoundError as error:
        raise InputError(f"{path} does not exist") from error
    except Exception as error:  # a malformed file can trip the parsers anywhere
        raise InputError(
            f"{path.name} is not valid QuPath GeoJSON or ASAP XML ({type(error).__name__}: {error})"
        ) from error
