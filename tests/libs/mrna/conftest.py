import numpy as np
import pytest

from mucosa.libs.mrna.simulation import rcc_text


@pytest.fixture(scope="session")
def rcc():
    return rcc_text({"CCL26": 900, "SEPT2": 50, "IGHE": 0}, np.random.default_rng(0))
