"""Tells submucosa from serosa by their place in the wall.

Both are fat and loose stroma, and a net takes one for the other in a patient it has not seen.
Dropping submucosa would lose ganglia, so anatomy has the last word.
"""

import cv2
import numpy as np

from mucosa.libs.arrays import Mask
from mucosa.libs.cells.layers import Layers
from mucosa.libs.hca.anatomy import MUCOSA, MUSCULARIS, SEROSA, SUBMUCOSA
from mucosa.libs.slides.raster import Raster, dilate, opened, without_specks

COARSER = 4
THICKEST_SUBMUCOSA_UM = 2000
# Muscle thinner than this is a vessel's wall or the muscularis mucosae.
THINNEST_MUSCULARIS_UM = 280
# Dense submucosa can pass for muscle, and the fat behind it for serosa.
NEAREST_SEROSA_UM = 1500
SMALLEST_LAYER_UM2 = 100_000


def settle_loose_tissue(layers: Layers, sections: Raster) -> Layers:
    """Loose tissue that can be reached from the mucosa without crossing muscle is submucosa.

    The rest may be serosa, but only far from the mucosa, in a section that shows it and muscle.
    """
    step_um = layers.tissue.mpp * COARSER
    pieces = sections.values[::COARSER, ::COARSER]

    def solid(name: str, thinnest_um: float) -> Mask:
        thick = opened(layers.mask(name)[::COARSER, ::COARSER], thinnest_um / step_um / 2)
        return without_specks(thick, SMALLEST_LAYER_UM2 / step_um**2)

    mucosa, muscle = solid(MUCOSA, 2 * step_um), solid(MUSCULARIS, THINNEST_MUSCULARIS_UM)
    # Widened, or the way would lead around the cut end of the muscle.
    passable = (pieces > 0) & ~dilate(muscle, 2)
    reached = mucosa
    for _ in range(round(THICKEST_SUBMUCOSA_UM / step_um)):
        reached = dilate(reached, 1) & passable
    whole_wall = np.isin(pieces, np.intersect1d(pieces[mucosa], pieces[muscle]))

    def fine(mask: Mask) -> Mask:
        height, width = sections.values.shape
        return mask.repeat(COARSER, 0).repeat(COARSER, 1)[:height, :width]

    settled = Layers(layers.names, layers.tissue, layers.beliefs.copy())
    submucosa, serosa = settled.belief(SUBMUCOSA), settled.belief(SEROSA)
    inner, unplaced = (
        fine(dilate(reached, 3)),
        fine(~whole_wall | dilate(mucosa, NEAREST_SEROSA_UM / step_um)),
    )
    submucosa[inner] = cv2.add(submucosa, serosa)[inner]
    serosa[inner] = 0
    # Never sure, so never dropped; nor is it counted as submucosa, which would flatter adequacy.
    serosa[unplaced] = np.minimum(serosa[unplaced], 128)
    return settled
