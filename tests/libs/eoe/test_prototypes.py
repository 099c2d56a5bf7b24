import numpy as np

from mucosa.libs.eoe.prototypes import fit_prototypes, image_distance


def test_an_image_is_measured_against_other_patients_alone():
    rng = np.random.default_rng(0)
    usual, odd = np.eye(2).repeat(8, axis=1)
    images = [kind + rng.uniform(0, 0.01, (20, 16)) for kind in [usual] * 5 + [odd] * 2]
    prototypes, distances = fit_prototypes(images, list("abcdeff"))
    assert max(distances[:5]) < 0.05 < 0.5 < min(distances[5:])
    assert image_distance(prototypes, images[-1]) < 0.05
