"""Tells submucosa from serosa by their place in the wall.

Both are fat and loose stroma, and a net takes one for the other in a patient it has not seen.
Dropping submucosa would lose ganglia, so these rules of anatomy overrule the net.
"""

import cv2
import numpy as np

from mucosa.libs.arrays import Mask
from mucosa.libs.cells.layers import Layers
from mucosa.libs.hca.anatomy import MUCOSA, MUSCULARIS, OTHER, SEROSA, SUBMUCOSA
from mucosa.libs.slides.raster import Raster, dilate, opened, remove_small_objects

# The rules work on a grid that is this much coarser than the layer map.
DOWNSAMPLE = 4
# Loose tissue this near the mucosa is submucosa.
USUAL_SUBMUCOSA_UM = 2000
# From there to this depth, the net decides.
THICKEST_SUBMUCOSA_UM = 5000
# Muscle thinner than this is a vessel's wall or the muscularis mucosae.
THINNEST_MUSCULARIS_UM = 280
# Dense submucosa can pass for muscle, and the fat behind it for serosa.
NEAREST_SEROSA_UM = 1500
MIN_LAYER_UM2 = 100_000
# A smaller piece without mucosa may be submucosa that came off a biopsy.
MAX_SCRAP_UM2 = 8_000_000
# Serosa that anatomy does not confirm has at most this probability, out of 255. That is too low
# for the tissue to be dropped.
UNCONFIRMED = 128


def apply_layer_rules(layers: Layers, sections: Raster) -> Layers:
    """Returns the layers with loose tissue divided between submucosa and serosa by its place.

    Loose tissue that can be reached from the mucosa without crossing muscle is submucosa. The rest
    is serosa if it lies far from any mucosa. It is surely serosa, and so may be dropped, only where
    the net agrees and the section shows both mucosa and muscle.
    """
    step_um = layers.tissue.mpp * DOWNSAMPLE
    numbers = sections.values[::DOWNSAMPLE, ::DOWNSAMPLE]

    def solid(mask: Mask, thinnest_um: float) -> Mask:
        thick = opened(mask[::DOWNSAMPLE, ::DOWNSAMPLE], thinnest_um / step_um / 2)
        return remove_small_objects(thick, MIN_LAYER_UM2 / step_um**2)

    mucosa = solid(layers.convincing(MUCOSA), 2 * step_um)
    muscle = solid(layers.mask(MUSCULARIS), THINNEST_MUSCULARIS_UM)
    barrier = muscle | solid(layers.mask(OTHER), THINNEST_MUSCULARIS_UM)
    # The barrier is widened, or a path would lead around the cut end of the muscle.
    passable = (numbers > 0) & ~dilate(barrier, 2)

    def reached(depth_um: float) -> Mask:
        mask = mucosa
        for _ in range(round(depth_um / step_um)):
            mask = dilate(mask, 1) & passable
        return dilate(mask, 3)

    def upsampled(mask: Mask) -> Mask:
        height, width = sections.values.shape
        return mask.repeat(DOWNSAMPLE, 0).repeat(DOWNSAMPLE, 1)[:height, :width]

    far = ~dilate(mucosa, NEAREST_SEROSA_UM / step_um)
    is_large = np.bincount(numbers.ravel())[numbers] * step_um**2 > MAX_SCRAP_UM2
    whole_wall = np.isin(numbers, np.intersect1d(numbers[mucosa], numbers[muscle]))
    inner = upsampled(reached(USUAL_SUBMUCOSA_UM))
    outer = upsampled(far & is_large & ~reached(THICKEST_SUBMUCOSA_UM))
    unconfirmed = upsampled(~(whole_wall & far))

    corrected = Layers(layers.names, layers.tissue, layers.probabilities.copy())
    # These two are views, so writing to them changes `corrected`.
    submucosa = corrected.probability(SUBMUCOSA)
    serosa = corrected.probability(SEROSA)
    loose = cv2.add(submucosa, serosa)
    submucosa[outer] = 0
    serosa[outer] = np.maximum(serosa, np.minimum(loose, UNCONFIRMED))[outer]
    submucosa[inner] = loose[inner]
    serosa[inner] = 0
    serosa[unconfirmed] = np.minimum(serosa[unconfirmed], UNCONFIRMED)
    return corrected
