"""Draws what a pathologist checks a count by: a density map, the peak field, a viewer file."""

import cv2
import numpy as np
import shapely
from numpy.typing import ArrayLike

from mucosa.libs.annotations import Shape, geojson_text
from mucosa.libs.arrays import Rgb
from mucosa.libs.eos.anatomy import EOSINOPHIL
from mucosa.libs.eos.counting import Count, cells_in_field, field_counts, field_radius_um
from mucosa.libs.eos.detection import Detections
from mucosa.libs.eos.settings import Counting
from mucosa.libs.reports.pictures import jpeg, overlay_heatmap, tint
from mucosa.libs.slides import Box, SlideFile

FIELD_PX = 1400
RING_UM = 9
SCALE_BAR_UM = 100
INK = (20, 20, 20)
SURE = (0, 170, 40)
DOUBTFUL = (255, 190, 0)


def overview(detections: Detections) -> Rgb:
    """Returns the slide's preview, darkened where it could not be searched."""
    return tint(detections.coverage.preview, detections.coverage.unsearched, (0, 0, 0), 0.85)


def density_map(detections: Detections, count: Count, settings: Counting) -> bytes:
    """Returns a JPEG of the slide, with its epithelium tinted by the count in each field.

    The tint is yellow where a field reaches the threshold, and red at twice that.
    """
    preview = overview(detections)
    epithelium = detections.coverage.epithelium
    height, width = preview.shape[:2]
    size = width, height
    values = cv2.resize(
        field_counts(detections, settings.field_mm2) / (2 * settings.threshold), size
    )
    picture = overlay_heatmap(
        preview, values, cv2.resize(epithelium.values.astype(np.float32), size) > 0.5
    )
    if count.x is not None and count.y is not None:
        scale = width / (epithelium.box.width * epithelium.mpp)
        centre_um = np.array([count.x, count.y]) * detections.coverage.mpp
        centre_px = np.rint(centre_um * scale).astype(int)
        radius_px = round(field_radius_um(settings.field_mm2) * scale)
        cv2.circle(picture, centre_px.tolist(), radius_px, INK, 2, cv2.LINE_AA)
    return jpeg(picture)


def field_frame(centre_px: ArrayLike, field_mm2: float, slide_mpp: float) -> tuple[Box, float]:
    """Returns the box of the peak field's picture in its own pixels, and their size in microns."""
    mpp = 2 * (field_radius_um(field_mm2) + 2 * RING_UM) / FIELD_PX
    x, y = np.array(centre_px) * slide_mpp / mpp
    return Box.around(x, y, FIELD_PX), mpp


def peak_field(file: SlideFile, detections: Detections, count: Count) -> tuple[bytes, bytes]:
    """Returns two JPEGs of the peak field, one unmarked and one marked.

    The marked one has a green ring on each counted cell, and an amber one on each doubtful cell.
    """
    box, mpp = field_frame(np.array([count.x, count.y]), count.field_mm2, detections.coverage.mpp)
    pixels, _ = file.open().read_with_damage(box, mpp)
    picture = np.array(pixels, order="C")
    unmarked = jpeg(picture, 90)

    def ring(
        point_px: ArrayLike, radius_um: float, colour: tuple[int, int, int], width: int
    ) -> None:
        point_um = np.array(point_px) * detections.coverage.mpp
        centre_px = np.rint(point_um / mpp - (box.x, box.y)).astype(int).tolist()
        cv2.circle(picture, centre_px, round(radius_um / mpp), colour, width, cv2.LINE_AA)

    ring(np.array([count.x, count.y]), field_radius_um(count.field_mm2), INK, 2)
    for cell in cells_in_field(detections, count).to_dict("records"):
        if cell["counted"]:
            ring((cell["x"], cell["y"]), RING_UM, SURE, 2)
        else:
            ring((cell["x"], cell["y"]), RING_UM, DOUBTFUL, 1)
    cv2.rectangle(picture, Box(20, FIELD_PX - 60, round(SCALE_BAR_UM / mpp), 8), INK, cv2.FILLED)
    font = cv2.FONT_HERSHEY_SIMPLEX
    cv2.putText(
        picture, f"{SCALE_BAR_UM} microns", (20, FIELD_PX - 20), font, 0.9, INK, 2, cv2.LINE_AA
    )
    return unmarked, jpeg(picture, 90)


def viewer_file(detections: Detections, count: Count) -> str:
    """Returns the cells and the peak field as GeoJSON, for a slide viewer.

    They have classes of their own, so that a cell nobody has checked is never trained on.
    """
    shapes = [
        Shape(
            _candidate_class(counts=counts, may_count=may_count),
            shapely.Point(round(row["x"], 1), round(row["y"], 1)),
            score=round(row["score"], 4),
        )
        for row, counts, may_count in zip(
            detections.cells.to_dict("records"),
            detections.is_counted(doubtful=False),
            detections.is_counted(doubtful=True),
            strict=True,
        )
    ]
    if count.x is not None and count.y is not None:
        radius_px = field_radius_um(count.field_mm2) / detections.coverage.mpp
        circle = shapely.Point(count.x, count.y).buffer(radius_px, 64)
        counted = cells_in_field(detections, count)["counted"]
        name = f"{counted.sum()} and {(~counted).sum()} doubtful in {count.field_mm2:g} mm²"
        shapes.append(Shape("Peak field", circle, name=name))
    return geojson_text(shapes, detections.coverage.origin)


def _candidate_class(*, counts: bool, may_count: bool) -> str:
    candidate = f"{EOSINOPHIL} candidate"
    if counts:
        return candidate
    return f"{candidate}, doubtful" if may_count else f"{candidate}, outside the epithelium"
