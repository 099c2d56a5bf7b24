"""Augments a batch to look as if other labs had stained and scanned it.

Each function runs on the training device. It takes and returns pixels from 0 to 255, of shape
(n, height, width, 3).
"""

import math

import torch
from torch import Tensor
from torch.nn import functional

# The rows are the optical densities of haematoxylin, eosin and a residual stain (Ruifrok and
# Johnston, 2001).
STAINS = torch.tensor([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11], [0.27, 0.57, 0.78]])


def jitter_stain(pixels: Tensor) -> Tensor:
    """Varies each picture's contrast, saturation, stains and background at random."""
    count = len(pixels)
    device = pixels.device

    def uniform(limit: float, *shape: int) -> Tensor:
        """Draws values between -limit and limit, in this shape for each picture."""
        return limit * (2 * torch.rand(count, *shape, device=device) - 1)

    density = _density(pixels)

    # Scanners differ in contrast and in saturation. Both are scaled about the picture's mean, and
    # only in tissue.
    grey = torch.full((3, 3), 1 / 3, device=device)
    hue = torch.eye(3, device=device) - grey
    contrast = (uniform(0.45, 1, 1) + 0.1).exp()
    saturation = (uniform(0.6, 1, 1) + 0.15).exp()
    gain = contrast * grey + saturation * hue
    mean = density[:, ::7].mean(1, keepdim=True)
    is_tissue = (density @ grey[:, :1]).mul_(5).sub_(0.3).clamp_(0, 1)
    density.lerp_(torch.baddbmm(mean - mean @ gain, density, gain), is_tissue)

    # Labs differ in the amount and the colour of each stain.
    stains = STAINS.to(device)
    amounts = (uniform(0.4, 1, 1) + uniform(0.45, 3, 1)).exp()
    recolour = stains.inverse() @ (amounts * (stains + uniform(0.12, 3, 3)))
    glass = uniform(0.05, 1, 1) + uniform(0.025, 1, 3)
    light = torch.baddbmm(glass, density, recolour).neg_().exp_().mul_(255)
    return light.clamp_(0, 255).view(pixels.shape)


def dull_hues(pixels: Tensor, share: float) -> Tensor:
    """Reduces the colour contrast in a random `share` of the pictures, as a poor stain does.

    Hue varies along two axes at right angles to a picture's mean optical density. One random
    direction in that plane is kept, and is then rotated and scaled. The other is dropped.
    """
    density = _density(pixels)
    chance, direction, rotation, gain = torch.rand(4, len(pixels), 1, 1, device=pixels.device)
    mean = functional.normalize(density[:, ::7].mean(1, keepdim=True) + 1e-3, dim=2)
    bluer = torch.tensor([1, -0.5, -0.5], device=pixels.device)
    bluer = functional.normalize(bluer - (bluer * mean).sum(2, keepdim=True) * mean, dim=2)
    across: Tensor = torch.linalg.cross(mean, bluer)

    def hue(angle: Tensor) -> Tensor:
        return angle.cos() * bluer + angle.sin() * across

    angle = (direction - 0.5) * math.pi
    shown = (0.3 + 1.2 * gain) * hue(angle + 1.6 * (rotation - 0.5))
    light = (density @ -(mean.mT @ mean + hue(angle).mT @ shown)).exp_().mul_(255).clamp_(0, 255)
    return torch.where(chance < share, light, pixels.flatten(1, 2)).view(pixels.shape)


def _density(pixels: Tensor) -> Tensor:
    """Returns the optical density of each pixel, as (n, height * width, 3)."""
    return torch.log(255 / pixels.flatten(1, 2).clamp(min=2).float())


def jitter_focus(pixels: Tensor) -> Tensor:
    """Blurs or sharpens each picture, and adds a camera's noise, in place."""
    blur, noise = torch.rand(2, len(pixels), 1, 1, 1, device=pixels.device)
    grain = torch.randn(pixels.shape[1:], device=pixels.device)
    inner = pixels[:, 1:-1, 1:-1]
    around = (pixels[:, :-2, 1:-1] + pixels[:, 2:, 1:-1]).add_(pixels[:, 1:-1, :-2])
    inner.lerp_(around.add_(pixels[:, 1:-1, 2:]).mul_(0.25), 1.5 * blur - 0.7)
    return pixels.addcmul_(5 * noise**2, grain)


def turn_and_shift(pixels: Tensor, max_shift_px: int) -> Tensor:
    """Rotates each square picture by up to 90°, and mirrors and shifts it, all at random.

    The corners are filled with white.
    """
    count, side = pixels.shape[:2]
    angle = torch.rand(count, device=pixels.device) * math.pi / 2
    turn = torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], 1).view(count, 2, 2)
    mirror = 2 * torch.randint(2, (count, 2, 1), device=pixels.device) - 1
    shift = torch.rand(count, 2, 1, device=pixels.device) * 2 * max_shift_px / side
    grid = functional.affine_grid(
        torch.cat([mirror * turn, shift], 2), [count, 3, side, side], align_corners=False
    )
    # The pixels are inverted, so that the zeros which pad them come out white.
    inverted = 255 - pixels.permute(0, 3, 1, 2).float()
    return (255 - functional.grid_sample(inverted, grid, align_corners=False)).permute(0, 2, 3, 1)
