"""What lets a pathologist check a count: the density map, the peak field, and a viewer's file."""

import cv2
import numpy as np
import shapely
import simplejpeg

from mucosa.libs.annotations import Shape, geojson_text
from mucosa.libs.arrays import Array
from mucosa.libs.eos.anatomy import EOSINOPHIL, EPITHELIUM
from mucosa.libs.eos.counting import Count, field_counts, field_radius_um
from mucosa.libs.eos.detection import Detections
from mucosa.libs.eos.peak_field import within
from mucosa.libs.eos.settings import Counting
from mucosa.libs.reports.pictures import heat, jpeg
from mucosa.libs.slides import Box, SlideFile

FIELD_PX, RING_UM, SCALE_BAR_UM = 1400, 9, 100
INK, SURE, DOUBTFUL = (20, 20, 20), (0, 170, 40), (255, 190, 0)


def density_map(found: Detections, count: Count, rule: Counting) -> bytes:
    """Over the epithelium: yellow where a field reaches the threshold, red at twice that."""
    preview, epithelium = simplejpeg.decode_jpeg(found.ground.preview), found.ground.epithelium
    size = preview.shape[1::-1]
    values = cv2.resize(field_counts(found, rule.field_mm2) / (2 * rule.threshold), size)
    picture = heat(preview, values, cv2.resize(epithelium.values.astype(np.float32), size) > 0.5)
    if count.x is not None and count.y is not None:
        scale = size[0] / (epithelium.box.width * epithelium.mpp)
        centre = np.rint(np.array([count.x, count.y]) * found.ground.mpp * scale).astype(int)
        radius = round(field_radius_um(rule.field_mm2) * scale)
        cv2.circle(picture, centre.tolist(), radius, INK, 2, cv2.LINE_AA)
    return jpeg(picture)


def peak_field(file: SlideFile, found: Detections, count: Count) -> bytes:
    """Each counted cell has a green ring, and each doubtful one a thin amber one."""
    radius, centre = (
        field_radius_um(count.field_mm2),
        np.array([count.x, count.y]) * found.ground.mpp,
    )
    mpp = 2 * (radius + 2 * RING_UM) / FIELD_PX
    box = Box.around(centre[0] / mpp, centre[1] / mpp, FIELD_PX)
    picture = np.array(file.open().salvage(box, mpp)[0], order="C")

    def ring(point_um: Array, radius_um: float, colour: tuple[int, int, int], width: int) -> None:
        place = np.rint(point_um / mpp - box[:2]).astype(int).tolist()
        cv2.circle(picture, place, round(radius_um / mpp), colour, width, cv2.LINE_AA)

    ring(centre, radius, INK, 2)
    # Sure cells come first, since cells are in order of score.
    points, sure = found.counted(doubtful=True), len(found.counted(doubtful=False))
    for index in np.flatnonzero(within(points, centre, radius)):
        ring(points[index], RING_UM, *((SURE, 2) if index < sure else (DOUBTFUL, 1)))
    cv2.rectangle(picture, Box(20, FIELD_PX - 60, round(SCALE_BAR_UM / mpp), 8), INK, cv2.FILLED)
    font = cv2.FONT_HERSHEY_SIMPLEX
    cv2.putText(
        picture, f"{SCALE_BAR_UM} microns", (20, FIELD_PX - 20), font, 0.9, INK, 2, cv2.LINE_AA
    )
    return jpeg(picture, 90)


def viewer_file(found: Detections, count: Count) -> str:
    """Classes of their own, so that a cell nobody has checked is never trained on."""
    shapes = [
        Shape(
            f"{EOSINOPHIL} candidate"
            + ("" if row["sure"] else ", doubtful")
            + ("" if row["layer"] == EPITHELIUM else ", outside the epithelium"),
            shapely.Point(round(row["x"], 1), round(row["y"], 1)),
            score=round(row["score"], 4),
        )
        for row in found.cells.to_dict("records")
    ]
    if count.x is not None and count.y is not None:
        circle = shapely.Point(count.x, count.y).buffer(
            field_radius_um(count.field_mm2) / found.ground.mpp, 64
        )
        shapes.append(
            Shape("Peak field", circle, name=f"{count.peak_count} in {count.field_mm2:g} mm²")
        )
    return geojson_text(shapes, found.ground.origin)
