"""Makes a grid of Matplotlib charts, and renders it as a picture."""

import io

from mucosa.libs.arrays import Array

PAGE_INCHES = 11.5


def panels(rows: int, columns: int, height: float = 3.6, *, wide: bool = False) -> Array:
    """Returns the axes of a new figure, as a (rows, columns) array.

    `height` is that of a row, in inches. A `wide` figure always takes the whole width of the page.
    """
    from matplotlib.figure import Figure  # It is slow to import, and is seldom needed.

    figure = Figure(
        figsize=(PAGE_INCHES if wide else min(PAGE_INCHES, 5.5 * columns), height * rows)
    )
    axes: Array = figure.subplots(rows, columns, squeeze=False)
    for ax in axes.flat:
        ax.spines[["top", "right"]].set_visible(False)
    return axes


def escape_label(text: object) -> str:
    """Escapes a user's text for use as a label.

    Matplotlib would read what lies between dollar signs as TeX.
    """
    return str(text).replace("$", r"\$")


def png(axes: Array) -> bytes:
    """Renders the figure that holds these axes as a PNG."""
    picture = io.BytesIO()
    figure = axes.flat[0].figure
    figure.tight_layout()
    figure.savefig(picture, format="png")
    return picture.getvalue()
