"""The pictures of a search: a candidate in its surroundings, and a slide's layers."""

import io

import cv2
import numpy as np
from PIL import Image

from mucosa.libs.arrays import Mask, Rgb
from mucosa.libs.cells.layers import Layers
from mucosa.libs.hca.anatomy import (
    MUCOSA,
    MUSCULARIS,
    MUSCULARIS_MUCOSAE,
    OTHER,
    SEROSA,
    SQUAMOUS,
    SUBMUCOSA,
)
from mucosa.libs.reports.pictures import fit_within, tint
from mucosa.libs.slides import Box, Slide

FIELD_PX, FIELD_MPP = 512, 0.4
FOOTER_PX = 96
SCALE_BAR_UM = 50
INK, MARK = (30, 30, 30), (0, 150, 60)
LAYER_COLOURS = {
    MUCOSA: (213, 94, 0),
    SUBMUCOSA: (0, 158, 115),
    MUSCULARIS: (0, 114, 178),
    SEROSA: (240, 228, 66),
    MUSCULARIS_MUCOSAE: (204, 121, 167),
    SQUAMOUS: (86, 180, 233),
    OTHER: (120, 120, 120),
}
UNSEARCHED_COLOUR = (255, 0, 0)


def candidate_picture(slide: Slide, x: float, y: float, preview: Rgb, preview_mpp: float) -> Rgb:
    """The candidate is at the centre, unmarked. Below are a scale bar and its place."""
    x_um, y_um = x * slide.mpp, y * slide.mpp
    field, _ = slide.read_with_damage(
        Box.around(x_um / FIELD_MPP, y_um / FIELD_MPP, FIELD_PX), FIELD_MPP
    )
    footer = np.full((FOOTER_PX, FIELD_PX, 3), 255, np.uint8)
    cv2.rectangle(footer, Box(16, 36, round(SCALE_BAR_UM / FIELD_MPP), 6), INK, cv2.FILLED)
    font = cv2.FONT_HERSHEY_SIMPLEX
    cv2.putText(footer, f"{SCALE_BAR_UM} microns", (16, 66), font, 0.55, INK, 1, cv2.LINE_AA)

    inset = fit_within(preview, FIELD_PX // 2, FOOTER_PX - 8)
    inset_mpp = preview_mpp * preview.shape[1] / inset.shape[1]
    height, width, _ = inset.shape
    place = Box(FIELD_PX - 16 - width, (FOOTER_PX - height) // 2, width, height)
    footer[place.y : place.bottom, place.x : place.right] = inset
    cv2.rectangle(footer, place.grown(1), (170, 170, 170))
    centre = place.x + round(x_um / inset_mpp), place.y + round(y_um / inset_mpp)
    cv2.circle(footer, centre, 5, MARK, 2, cv2.LINE_AA)
    return np.vstack([field, footer])


def layer_map(preview: Rgb, layers: Layers, searchable: Mask, unsearched: Mask) -> Rgb:
    """Layers in colour, what was ruled out darkened, and what could not be searched in red."""
    picture = preview
    for name, colour in LAYER_COLOURS.items():
        picture = tint(picture, layers.mask(name), colour, 0.3)
    picture = tint(picture, layers.tissue.values & ~searchable, INK, 0.45)
    return tint(picture, unsearched, UNSEARCHED_COLOUR, 0.85)


def layer_overlay(layers: Layers, unsearched: Mask) -> bytes:
    """A PNG to lay over the slide in a viewer."""
    colours = [(*LAYER_COLOURS[name], 50) for name in layers.names]
    palette = np.array([(0, 0, 0, 0), *colours, (*UNSEARCHED_COLOUR, 200)], np.uint8)
    kinds = np.where(unsearched, np.int8(len(colours)), layers.likeliest) + 1  # glass was -1
    overlay = Image.fromarray(kinds.view(np.uint8))
    overlay.putpalette(palette.tobytes(), "RGBA")
    overlay.save(png := io.BytesIO(), "PNG", compress_level=1)
    return png.getvalue()
