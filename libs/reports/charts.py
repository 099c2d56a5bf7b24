"""A grid of charts, and its picture."""

import io

from mucosa.libs.arrays import Array

PAGE_INCHES = 11.5


def panels(rows: int, columns: int, height: float = 3.6, *, wide: bool = False) -> Array:
    """Matplotlib axes, as (rows, columns)."""
    from matplotlib.figure import Figure  # slow to import, and most commands draw no chart

    figure = Figure(
        figsize=(PAGE_INCHES if wide else min(PAGE_INCHES, 5.5 * columns), height * rows)
    )
    axes: Array = figure.subplots(rows, columns, squeeze=False)
    for each in axes.flat:
        each.spines[["top", "right"]].set_visible(False)
    return axes


def plain(text: object) -> str:
    """Users' text as a label. Matplotlib would read what lies between dollar signs as TeX."""
    return str(text).replace("$", r"\$")


def png(axes: Array) -> bytes:
    picture, figure = io.BytesIO(), axes.flat[0].figure
    figure.tight_layout()
    figure.savefig(picture, format="png")
    return picture.getvalue()
