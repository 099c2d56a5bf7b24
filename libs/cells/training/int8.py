"""An 8-bit copy of a trained detector, which a CPU runs two to three times as fast."""

import numpy as np
import torch

from mucosa.libs.arrays import sigmoid
from mucosa.libs.bundle import INT8_SUFFIX
from mucosa.libs.cells.training.detection import DetectionTask
from mucosa.libs.nets.pytorch.augment import jitter_stain
from mucosa.libs.nets.quantize import quantize
from mucosa.libs.nets.runtime import OnnxNet
from mucosa.libs.nets.spec import StoredNet, TransformerSpec

EXAMPLES = 128
# The mean, in the score of a crop's best peak.
LARGEST_CHANGE = 0.025


def int8_copy(name: str, stored: StoredNet, task: DetectionTask) -> dict[str, StoredNet]:
    """Empty unless it agrees with the full net, on other crops and in other stains."""
    if isinstance(stored.spec, TransformerSpec):  # it is stored in 8 bits already
        return {}
    torch.manual_seed(0)
    crops, *_ = task.draw_batch(2 * EXAMPLES, np.random.default_rng(0))
    pixels = jitter_stain(torch.from_numpy(crops)).byte().numpy()
    copy = quantize(stored, pixels[::2])
    full, small = (sigmoid(OnnxNet(each)(pixels[1::2]).max((1, 2))) for each in (stored, copy))
    return {name + INT8_SUFFIX: copy} if np.abs(full - small).mean() <= LARGEST_CHANGE else {}
