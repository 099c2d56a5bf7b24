"""Tells submucosa from serosa by their place in the wall.

Both are fat and loose stroma, and a net takes one for the other in a patient it has not seen.
Dropping submucosa would lose ganglia, so anatomy has the last word.
"""

import cv2
import numpy as np

from mucosa.libs.arrays import Mask
from mucosa.libs.cells.layers import Layers
from mucosa.libs.hca.anatomy import MUCOSA, MUSCULARIS, OTHER, SEROSA, SUBMUCOSA
from mucosa.libs.slides.raster import Raster, dilate, opened, without_specks

COARSER = 4
# Loose tissue this near the mucosa is submucosa. Up to the second depth, the net decides.
USUAL_SUBMUCOSA_UM, THICKEST_SUBMUCOSA_UM = 2000, 5000
# Muscle thinner than this is a vessel's wall or the muscularis mucosae.
THINNEST_MUSCULARIS_UM = 280
# Dense submucosa can pass for muscle, and the fat behind it for serosa.
NEAREST_SEROSA_UM = 1500
SMALLEST_LAYER_UM2 = 100_000
# A smaller piece without mucosa may be submucosa that came off a biopsy.
LARGEST_SCRAP_UM2 = 8_000_000
# The belief of serosa that anatomy does not confirm. It is too low for the tissue to be dropped.
UNCONFIRMED = 128


def apply_layer_rules(layers: Layers, sections: Raster) -> Layers:
    """Loose tissue that can be reached from the mucosa without crossing muscle is submucosa.

    The rest is serosa if it lies far from any mucosa. It is sure to be, and so may be dropped,
    only where the net agrees and the section shows both mucosa and muscle.
    """
    step_um = layers.tissue.mpp * COARSER
    pieces = sections.values[::COARSER, ::COARSER]

    def solid(mask: Mask, thinnest_um: float) -> Mask:
        thick = opened(mask[::COARSER, ::COARSER], thinnest_um / step_um / 2)
        return without_specks(thick, SMALLEST_LAYER_UM2 / step_um**2)

    mucosa = solid(layers.convincing(MUCOSA), 2 * step_um)
    muscle = solid(layers.mask(MUSCULARIS), THINNEST_MUSCULARIS_UM)
    # Widened, or the way would lead around the cut end of the muscle.
    passable = (pieces > 0) & ~dilate(muscle | solid(layers.mask(OTHER), THINNEST_MUSCULARIS_UM), 2)

    def reached(depth_um: float) -> Mask:
        mask = mucosa
        for _ in range(round(depth_um / step_um)):
            mask = dilate(mask, 1) & passable
        return dilate(mask, 3)

    def fine(mask: Mask) -> Mask:
        height, width = sections.values.shape
        return mask.repeat(COARSER, 0).repeat(COARSER, 1)[:height, :width]

    far = ~dilate(mucosa, NEAREST_SEROSA_UM / step_um)
    is_large = np.bincount(pieces.ravel())[pieces] * step_um**2 > LARGEST_SCRAP_UM2
    whole_wall = np.isin(pieces, np.intersect1d(pieces[mucosa], pieces[muscle]))
    inner = fine(reached(USUAL_SUBMUCOSA_UM))
    outer = fine(far & is_large & ~reached(THICKEST_SUBMUCOSA_UM))
    unplaced = fine(~(whole_wall & far))

    settled = Layers(layers.names, layers.tissue, layers.probabilities.copy())
    submucosa, serosa = settled.probability(SUBMUCOSA), settled.probability(SEROSA)
    loose = cv2.add(submucosa, serosa)
    submucosa[outer], serosa[outer] = 0, np.maximum(serosa, np.minimum(loose, UNCONFIRMED))[outer]
    submucosa[inner], serosa[inner] = loose[inner], 0
    serosa[unplaced] = np.minimum(serosa[unplaced], UNCONFIRMED)
    return settled
