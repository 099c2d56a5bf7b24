"""Fills in a report's template. Everything that users typed is escaped."""

import base64

from jinja2 import Environment, PackageLoader, StrictUndefined

from mucosa.libs.version import VERSION

# Past this many specimens or slides, a report leaves out the pictures, so that it still opens.
MAX_ILLUSTRATED = 60


def _data_url(picture: bytes) -> str:
    kind = "png" if picture.startswith(b"\x89PNG") else "jpeg"
    return f"data:image/{kind};base64,{base64.b64encode(picture).decode()}"


_templates = Environment(
    loader=PackageLoader("mucosa.libs.reports"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters["data_url"] = _data_url
_templates.filters["number"] = lambda value, digits=0: (
    "–" if value is None else f"{value:,.{digits}f}"
)
_templates.filters["percent"] = lambda value: "–" if value is None else f"{value:.0%}"
_templates.filters["zip"] = zip


def render(template: str, **values: object) -> str:
    """Returns the HTML of the named template, filled in with `values`."""
    return _templates.get_template(f"{template}.html").render({"mucosa": VERSION, **values})
