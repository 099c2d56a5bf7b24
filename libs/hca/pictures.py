"""Draws the pictures of a search: a candidate in its surroundings, and a slide's layers."""

import io

import cv2
import numpy as np
import pandas as pd
from PIL import Image

from mucosa.libs.arrays import Rgb
from mucosa.libs.hca.anatomy import (
    MUCOSA,
    MUSCULARIS,
    MUSCULARIS_MUCOSAE,
    OTHER,
    SEROSA,
    SQUAMOUS,
    SUBMUCOSA,
)
from mucosa.libs.hca.findings import SearchMaps
from mucosa.libs.reports.pictures import fit_within, jpeg, tint
from mucosa.libs.slides import Box, Slide, SlideFile

FIELD_PX = 512
FIELD_MPP = 0.4
FOOTER_PX = 96
SCALE_BAR_UM = 50
INK_COLOUR = (30, 30, 30)
MARKER_COLOUR = (0, 150, 60)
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


def draw_candidates(
    file: SlideFile, preview: Rgb, preview_mpp: float, shown: pd.DataFrame
) -> dict[int, bytes]:
    """Returns a JPEG of each of one slide's candidates in the sets, by its image number."""
    slide = file.open()
    return {
        int(image): jpeg(candidate_picture(slide, x, y, preview, preview_mpp), quality=90)
        for image, x, y in shown[["image", "x", "y"]].to_numpy().tolist()
    }


def candidate_picture(slide: Slide, x: float, y: float, preview: Rgb, preview_mpp: float) -> Rgb:
    """Returns a picture that is centred on a candidate, given in level-0 pixels.

    The candidate is not marked. Below it are a scale bar and a preview that shows its place.
    """
    x_um, y_um = x * slide.mpp, y * slide.mpp
    field, _ = slide.read_with_damage(
        Box.around(x_um / FIELD_MPP, y_um / FIELD_MPP, FIELD_PX), FIELD_MPP
    )
    footer = np.full((FOOTER_PX, FIELD_PX, 3), 255, np.uint8)
    scale_bar = Box(16, 36, round(SCALE_BAR_UM / FIELD_MPP), 6)
    cv2.rectangle(footer, scale_bar, INK_COLOUR, cv2.FILLED)
    font = cv2.FONT_HERSHEY_SIMPLEX
    cv2.putText(footer, f"{SCALE_BAR_UM} microns", (16, 66), font, 0.55, INK_COLOUR, 1, cv2.LINE_AA)

    inset = fit_within(preview, FIELD_PX // 2, FOOTER_PX - 8)
    inset_mpp = preview_mpp * preview.shape[1] / inset.shape[1]
    height, width, _ = inset.shape
    place = Box(FIELD_PX - 16 - width, (FOOTER_PX - height) // 2, width, height)
    footer[place.y : place.bottom, place.x : place.right] = inset
    cv2.rectangle(footer, place.grown(1), (170, 170, 170))
    centre = place.x + round(x_um / inset_mpp), place.y + round(y_um / inset_mpp)
    cv2.circle(footer, centre, 5, MARKER_COLOUR, 2, cv2.LINE_AA)
    return np.vstack([field, footer])


def layer_map(maps: SearchMaps) -> bytes:
    """Returns a JPEG with the layers in colour, ruled-out tissue dark and unsearched tissue red."""
    picture = maps.preview
    for name, mask in maps.layer_masks().items():
        picture = tint(picture, mask.values, LAYER_COLOURS[name], 0.3)
    picture = tint(picture, maps.ruled_out, INK_COLOUR, 0.45)
    return jpeg(tint(picture, maps.unsearched, UNSEARCHED_COLOUR, 0.85))


def layer_overlay(maps: SearchMaps) -> bytes:
    """Returns a translucent PNG of the layers, to lay over the slide in a viewer."""
    colours = [(*LAYER_COLOURS[name], 50) for name in maps.layer_names]
    palette = np.array([(0, 0, 0, 0), *colours, (*UNSEARCHED_COLOUR, 200)], np.uint8)
    # Glass is -1 in the map, and comes first in the palette.
    indices = np.where(maps.unsearched, np.int8(len(colours)), maps.likeliest_layer) + 1
    overlay = Image.fromarray(indices.view(np.uint8))
    overlay.putpalette(palette.tobytes(), "RGBA")
    png = io.BytesIO()
    overlay.save(png, "PNG", compress_level=1)
    return png.getvalue()
