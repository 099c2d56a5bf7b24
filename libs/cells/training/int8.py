"""Makes an 8-bit copy of a trained detector, which a CPU runs two to three times as fast."""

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
# The copy may change the score of a crop's best peak by this much, on average.
MAX_MEAN_CHANGE = 0.025


def int8_copy(name: str, stored: StoredNet, task: DetectionTask) -> dict[str, StoredNet]:
    """Returns an 8-bit copy of the net, keyed by its name in a bundle, or an empty dict.

    The copy is kept only if it agrees with the full net, in varied stains, on other crops than
    those that it was calibrated on.
    """
    if isinstance(stored.spec, TransformerSpec):  # It is stored in 8 bits already.
        return {}
    torch.manual_seed(0)
    crops, *_ = task.draw_batch(2 * EXAMPLES, np.random.default_rng(0))
    pixels = jitter_stain(torch.from_numpy(crops)).byte().numpy()
    quantized = quantize(stored, pixels[::2])
    full_scores, int8_scores = (
        sigmoid(OnnxNet(net)(pixels[1::2]).max((1, 2))) for net in (stored, quantized)
    )
    agrees = np.abs(full_scores - int8_scores).mean() <= MAX_MEAN_CHANGE
    return {name + INT8_SUFFIX: quantized} if agrees else {}
