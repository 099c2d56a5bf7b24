import numpy as np

from mucosa.libs.cells.layers import Layers
from mucosa.libs.hca.anatomy import BOWEL, MUCOSA, MUSCULARIS, OTHER, SEROSA, SUBMUCOSA
from mucosa.libs.hca.layer_rules import apply_layer_rules
from mucosa.libs.slides.raster import Raster


def corrected(*bands):
    """Applies the rules to sure bands of (layer, thickness in 16 µm rows)."""
    rows = np.concatenate([[BOWEL.layers.index(name)] * thickness for name, thickness in bands])
    probabilities = np.repeat(
        255 * np.eye(len(BOWEL.layers), dtype=np.uint8)[rows][:, None], 100, axis=1
    )
    sections = Raster(np.ones(probabilities.shape[:2], np.int32), 16)
    layers = Layers(BOWEL.layers, sections.with_values(sections.values > 0), probabilities)
    layers = apply_layer_rules(layers, sections)
    return layers, layers.surely(BOWEL.target_free_layers, 0.9, 96)[:, 50]


def test_submucosa_taken_for_serosa_is_searched():
    layers, dropped = corrected(
        (MUCOSA, 40), (MUSCULARIS, 6), (SEROSA, 60), (MUSCULARIS, 40), (SEROSA, 40)
    )
    assert layers.mask(SUBMUCOSA)[46:106].all()
    assert np.flatnonzero(dropped).tolist() == [*range(34), *range(152, 186)]


def test_loose_tissue_alone_is_neither_dropped_nor_counted_as_submucosa():
    layers, dropped = corrected((SEROSA, 100))
    assert not dropped.any()
    assert not layers.mask(SUBMUCOSA).any()


def test_fat_far_from_any_mucosa_is_serosa_but_is_still_searched():
    layers, dropped = corrected((SUBMUCOSA, 400))
    assert layers.mask(SEROSA).all()
    assert not dropped.any()


def test_a_scrap_of_submucosa_stays_submucosa():
    layers, _ = corrected((SUBMUCOSA, 100))
    assert layers.mask(SUBMUCOSA).all()


def test_fat_behind_an_abscess_is_not_taken_for_submucosa():
    layers, _ = corrected((MUCOSA, 40), (OTHER, 40), (SEROSA, 60))
    assert layers.mask(SEROSA)[80:].all()
