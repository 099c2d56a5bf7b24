import torch

from mucosa.libs.nets.augment import turn_and_shift


def test_turning_keeps_the_centre_within_the_shift_and_fills_with_glass():
    torch.manual_seed(0)
    pixels = torch.full((64, 100, 100, 3), 255, dtype=torch.uint8)
    pixels[:, 48:52, 48:52] = 0
    ink = 255 - turn_and_shift(pixels, 10)[..., 0]
    places = torch.stack(torch.meshgrid(*[torch.arange(100) - 49.5] * 2, indexing="ij"), -1)
    moved = ((ink[..., None] * places).sum((1, 2)) / ink.sum((1, 2))[:, None]).norm(dim=1)
    assert 10 < moved.max() <= 14.2
    assert ((ink.sum((1, 2)) / 255 - 16).abs() < 1).all()
