import torch

from mucosa.libs.nets.pytorch.augment import dull_hues, turn_and_shift


def test_turning_keeps_the_centre_within_the_shift_and_fills_with_glass():
    torch.manual_seed(0)
    pixels = torch.full((64, 100, 100, 3), 255, dtype=torch.uint8)
    pixels[:, 48:52, 48:52] = 0
    ink = 255 - turn_and_shift(pixels, 10)[..., 0]
    places = torch.stack(torch.meshgrid(*[torch.arange(100) - 49.5] * 2, indexing="ij"), -1)
    moved = ((ink[..., None] * places).sum((1, 2)) / ink.sum((1, 2))[:, None]).norm(dim=1)
    assert 10 < moved.max() <= 14.2
    assert ((ink.sum((1, 2)) / 255 - 16).abs() < 1).all()


def test_dulling_leaves_some_pictures_two_dyes_and_the_rest_as_they_were():
    torch.manual_seed(0)
    picture = torch.randint(60, 180, (16, 16, 3), dtype=torch.uint8)
    picture[0] = 255
    dulled = dull_hues(picture.expand(200, -1, -1, -1), 0.4)
    changed = (dulled != picture).flatten(1).any(1)
    dyes = torch.linalg.matrix_rank((255 / dulled).log().flatten(1, 2), rtol=0.01)
    assert 60 < changed.sum() < 100
    assert (dyes[changed] == 2).all() and (dyes[~changed] == 3).all()
    assert (dulled[:, 0] == 255).all()
