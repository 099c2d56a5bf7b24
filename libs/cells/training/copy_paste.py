"""Implements copy-paste augmentation, which shows a crop's cell amid another crop's tissue.

Most labelled cells lie in the quiet stroma of a few resections. Without this, a net can learn
to reject every cell amid inflammation. Look-alikes are pasted too, so the seam is no clue.
"""

import cv2
import numpy as np

from mucosa.libs.arrays import Array, Mask, Rgb
from mucosa.libs.cells.training.crops import Crop

# The radius that is kept around the anchor ranges from one cell to a small ganglion.
RADIUS_UM = 10, 24
SEAM_UM = 5
# This table gives the optical density of each 8-bit value.
DENSITY = np.log(256 / np.arange(1, 257))


def paste_into(crop: Crop, surroundings: Rgb, rng: np.random.Generator) -> Mask:
    """Replaces, in place, all of the crop but a disc around its anchor with `surroundings`.

    Returns a mask of the net's outputs inside that disc, where the crop's labels still hold.
    """
    distance_um = np.linalg.norm(crop.outputs_um - crop.anchor_um, axis=-1)
    kept = ((rng.uniform(*RADIUS_UM) - distance_um) / SEAM_UM + 0.5).astype(np.float32)
    weight = cv2.resize(kept, crop.pixels.shape[:2]).clip(0, 1)
    # The cell takes on most of the depth and hue of its new surroundings' stain.
    gain = (_stain_depth(surroundings) + 0.1) / (_stain_depth(crop.pixels) + 0.1)
    density = DENSITY[:, None, None] * gain.clip(0.5, 2) ** rng.uniform(0.5, 1)
    cell = cv2.LUT(crop.pixels, (255 * np.exp(-density)).astype(np.uint8))
    crop.pixels[:] = cv2.blendLinear(cell, surroundings, weight, 1 - weight)
    own_outputs: Mask = kept > 0.5
    return own_outputs


def _stain_depth(pixels: Rgb) -> Array:
    """Returns the 70th percentile of each channel's optical density."""
    depth: Array = np.percentile(DENSITY[pixels[::4, ::4]].reshape(-1, 3), 70, axis=0)
    return depth
