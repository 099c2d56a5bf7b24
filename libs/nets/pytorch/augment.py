"""Makes a batch look as if other labs had stained and scanned it. Runs on the training device."""

import math

import torch
from torch import Tensor
from torch.nn import functional

# Optical density of haematoxylin, eosin and what is left (Ruifrok and Johnston, 2001).
STAINS = torch.tensor([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11], [0.27, 0.57, 0.78]])


def jitter_stain(pixels: Tensor) -> Tensor:
    """(n, height, width, 3) from 0 to 255, in and out."""
    count, device = len(pixels), pixels.device

    def spread(width: float, *shape: int) -> Tensor:
        return width * (2 * torch.rand(count, *shape, device=device) - 1)

    density = _density(pixels)

    # Scanners differ in contrast and in saturation. Both turn about the mean, and spare the glass.
    grey = torch.full((3, 3), 1 / 3, device=device)
    hue = torch.eye(3, device=device) - grey
    gain = (spread(0.45, 1, 1) + 0.1).exp() * grey + (spread(0.6, 1, 1) + 0.15).exp() * hue
    mean = density[:, ::7].mean(1, keepdim=True)
    is_tissue = (density @ grey[:, :1]).mul_(5).sub_(0.3).clamp_(0, 1)
    density.lerp_(torch.baddbmm(mean - mean @ gain, density, gain), is_tissue)

    # Labs differ in the amount and the shade of each stain.
    stains = STAINS.to(device)
    amounts = (spread(0.4, 1, 1) + spread(0.45, 3, 1)).exp()
    recolour = stains.inverse() @ (amounts * (stains + spread(0.12, 3, 3)))
    glass = spread(0.05, 1, 1) + spread(0.025, 1, 3)
    light = torch.baddbmm(glass, density, recolour).neg_().exp_().mul_(255)
    return light.clamp_(0, 255).view(pixels.shape)


def dull_hues(pixels: Tensor, share: float) -> Tensor:
    """Leaves a share of the pictures one axis of hue in place of two, as a poor stain does."""
    density = _density(pixels)
    chance, kept, turn, gain = torch.rand(4, len(pixels), 1, 1, device=pixels.device)
    usual = functional.normalize(density[:, ::7].mean(1, keepdim=True) + 1e-3, dim=2)
    bluer = torch.tensor([1, -0.5, -0.5], device=pixels.device)
    bluer = functional.normalize(bluer - (bluer * usual).sum(2, keepdim=True) * usual, dim=2)
    across: Tensor = torch.linalg.cross(usual, bluer)

    def hue(angle: Tensor) -> Tensor:
        return angle.cos() * bluer + angle.sin() * across

    angle = (kept - 0.5) * math.pi
    shown = (0.3 + 1.2 * gain) * hue(angle + 1.6 * (turn - 0.5))
    light = (density @ -(usual.mT @ usual + hue(angle).mT @ shown)).exp_().mul_(255).clamp_(0, 255)
    return torch.where(chance < share, light, pixels.flatten(1, 2)).view(pixels.shape)


def _density(pixels: Tensor) -> Tensor:
    return torch.log(255 / pixels.flatten(1, 2).clamp(min=2).float())


def jitter_focus(pixels: Tensor) -> Tensor:
    """Blurs or sharpens each picture, and adds a camera's noise, in place."""
    blur, noise = torch.rand(2, len(pixels), 1, 1, 1, device=pixels.device)
    grain = torch.randn(pixels.shape[1:], device=pixels.device)
    inner = pixels[:, 1:-1, 1:-1]
    around = (pixels[:, :-2, 1:-1] + pixels[:, 2:, 1:-1]).add_(pixels[:, 1:-1, :-2])
    inner.lerp_(around.add_(pixels[:, 1:-1, 2:]).mul_(0.25), 1.5 * blur - 0.7)
    return pixels.addcmul_(5 * noise**2, grain)


def turn_and_shift(pixels: Tensor, most_shift_px: int) -> Tensor:
    """Turns each square picture by up to 90°, mirrors and shifts it. Glass fills the corners."""
    count, side = pixels.shape[:2]
    angle = torch.rand(count, device=pixels.device) * math.pi / 2
    turn = torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], 1).view(count, 2, 2)
    mirror = 2 * torch.randint(2, (count, 2, 1), device=pixels.device) - 1
    shift = torch.rand(count, 2, 1, device=pixels.device) * 2 * most_shift_px / side
    grid = functional.affine_grid(
        torch.cat([mirror * turn, shift], 2), [count, 3, side, side], align_corners=False
    )
    ink = 255 - pixels.permute(0, 3, 1, 2).float()
    return (255 - functional.grid_sample(ink, grid, align_corners=False)).permute(0, 2, 3, 1)
