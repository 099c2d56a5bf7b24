"""What lets a pathologist check a count: the density map, the peak field, and a viewer's file."""

import cv2
import numpy as np
import shapely
import simplejpeg
from numpy.typing import ArrayLike

from mucosa.libs.annotations import Shape, geojson_text
from mucosa.libs.eos.anatomy import EOSINOPHIL
from mucosa.libs.eos.counting import Count, cells_in_field, field_counts, field_radius_um
from mucosa.libs.eos.detection import Detections
from mucosa.libs.eos.settings import Counting
from mucosa.libs.reports.pictures import heat, jpeg
from mucosa.libs.slides import Box, SlideFile

FIELD_PX, RING_UM, SCALE_BAR_UM = 1400, 9, 100
INK, SURE, DOUBTFUL = (20, 20, 20), (0, 170, 40), (255, 190, 0)


def density_map(found: Detections, count: Count, rule: Counting) -> bytes:
    """Over the epithelium: yellow where a field reaches the threshold, red at twice that."""
    preview, epithelium = simplejpeg.decode_jpeg(found.coverage.preview), found.coverage.epithelium
    size = preview.shape[1::-1]
    values = cv2.resize(field_counts(found, rule.field_mm2) / (2 * rule.threshold), size)
    picture = heat(preview, values, cv2.resize(epithelium.values.astype(np.float32), size) > 0.5)
    if count.x is not None and count.y is not None:
        scale = size[0] / (epithelium.box.width * epithelium.mpp)
        centre = np.rint(np.array([count.x, count.y]) * found.coverage.mpp * scale).astype(int)
        radius = round(field_radius_um(rule.field_mm2) * scale)
        cv2.circle(picture, centre.tolist(), radius, INK, 2, cv2.LINE_AA)
    return jpeg(picture)


def field_frame(count: Count, slide_mpp: float) -> tuple[Box, float]:
    """The peak field's picture, and the size of its pixels."""
    mpp = 2 * (field_radius_um(count.field_mm2) + 2 * RING_UM) / FIELD_PX
    x, y = np.array([count.x, count.y]) * slide_mpp / mpp
    return Box.around(x, y, FIELD_PX), mpp


def peak_field(file: SlideFile, found: Detections, count: Count) -> tuple[bytes, bytes]:
    """Unmarked; and with a green ring on each counted cell, and an amber one on each doubtful."""
    box, mpp = field_frame(count, found.coverage.mpp)
    picture = np.array(file.open().read_with_damage(box, mpp)[0], order="C")
    unmarked = jpeg(picture, 90)

    def ring(point: ArrayLike, radius_um: float, colour: tuple[int, int, int], width: int) -> None:
        place = np.rint(np.array(point) * found.coverage.mpp / mpp - box[:2]).astype(int).tolist()
        cv2.circle(picture, place, round(radius_um / mpp), colour, width, cv2.LINE_AA)

    ring(np.array([count.x, count.y]), field_radius_um(count.field_mm2), INK, 2)
    for cell in cells_in_field(found, count).to_dict("records"):
        ring((cell["x"], cell["y"]), RING_UM, *((SURE, 2) if cell["counted"] else (DOUBTFUL, 1)))
    cv2.rectangle(picture, Box(20, FIELD_PX - 60, round(SCALE_BAR_UM / mpp), 8), INK, cv2.FILLED)
    font = cv2.FONT_HERSHEY_SIMPLEX
    cv2.putText(
        picture, f"{SCALE_BAR_UM} microns", (20, FIELD_PX - 20), font, 0.9, INK, 2, cv2.LINE_AA
    )
    return unmarked, jpeg(picture, 90)


def viewer_file(found: Detections, count: Count) -> str:
    """Classes of their own, so that a cell nobody has checked is never trained on."""
    shapes = [
        Shape(
            f"{EOSINOPHIL} candidate"
            + ("" if counted else ", doubtful" if doubtful else ", outside the epithelium"),
            shapely.Point(round(row["x"], 1), round(row["y"], 1)),
            score=round(row["score"], 4),
        )
        for row, counted, doubtful in zip(
            found.cells.to_dict("records"),
            found.is_counted(doubtful=False),
            found.is_counted(doubtful=True),
            strict=True,
        )
    ]
    if count.x is not None and count.y is not None:
        circle = shapely.Point(count.x, count.y).buffer(
            field_radius_um(count.field_mm2) / found.coverage.mpp, 64
        )
        inside = cells_in_field(found, count)["counted"]
        name = f"{inside.sum()} and {(~inside).sum()} doubtful in {count.field_mm2:g} mm²"
        shapes.append(Shape("Peak field", circle, name=name))
    return geojson_text(shapes, found.coverage.origin)
