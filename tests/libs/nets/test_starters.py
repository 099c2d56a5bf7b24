"""The shipped weights still give what they gave when they were tested on real slides.

After training a new starter, record it with `python -m tests.libs.nets.test_starters`.
"""

import json
from pathlib import Path

import cv2
import numpy as np
import pytest

from mucosa.libs.bundle import INT8_SUFFIX
from mucosa.libs.eos.model import EosModel
from mucosa.libs.hca.model import HcaModel
from mucosa.libs.nets.spec import TransformerSpec
from tests.helpers import GLASS, epithelium, tissue

STARTERS = {"hca": HcaModel, "eos": EosModel}
RECORD = Path(__file__).with_name("starter_logits.json")
# These are in logits. The 8-bit kernels of CPUs with and without VNNI may round differently.
FLOAT_TOLERANCE = 0.02
INT8_TOLERANCE = 0.3


def picture(side):
    """The quarters show epithelium with an eosinophil, fine mottling, coarse mottling and glass."""
    half = side // 2
    pixels = np.full((side, side, 3), GLASS, np.uint8)
    pixels[:half, :half] = epithelium(half, [(half // 4, half // 4)])
    pixels[:half, half:] = tissue(half, half, grain=1.5)
    pixels[half:, :half] = tissue(half, half, grain=6)
    return pixels


def mean_logits(net):
    """Returns each class's mean logit in each square of a 4 × 4 grid."""
    side = net.spec.window_px if isinstance(net.spec, TransformerSpec) else 128
    (logits,) = net(picture(side)[None])
    return [
        cv2.resize(of_class, (4, 4), interpolation=cv2.INTER_AREA).ravel()
        for of_class in np.moveaxis(logits, -1, 0)
    ]


@pytest.mark.parametrize("task", STARTERS)
def test_every_net_of_a_starter_gives_its_recorded_logits(task):
    model = STARTERS[task].load()
    recorded = json.loads(RECORD.read_text())[task]
    assert set(recorded) == set(model.specs)
    for name, spec in model.specs.items():
        # A transformer's linear layers are always stored in 8 bits.
        is_int8 = name.endswith(INT8_SUFFIX) or isinstance(spec, TransformerSpec)
        np.testing.assert_allclose(
            mean_logits(model.net(name)),
            np.loadtxt(recorded[name], ndmin=2),
            atol=INT8_TOLERANCE if is_int8 else FLOAT_TOLERANCE,
            err_msg=name,
        )


def record(model):
    """Returns each net's logits as text, with a line for each class."""
    return {
        name: [" ".join(f"{value:.3f}" for value in row) for row in mean_logits(model.net(name))]
        for name in model.specs
    }


if __name__ == "__main__":
    records = {task: record(kind.load()) for task, kind in STARTERS.items()}
    RECORD.write_text(json.dumps(records, indent=2) + "\n")
