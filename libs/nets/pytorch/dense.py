"""Defines the convolutional dense net: the first stages of a timm backbone, and a light head."""

from typing import Any

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from mucosa.libs.errors import InputError
from mucosa.libs.nets.pytorch.backbone import create_backbone, require_backbone
from mucosa.libs.nets.spec import ALIGN_PX, DenseSpec

HEAD_STRIDE_PX = ALIGN_PX // 2
HEAD_WIDTH = 48


class DenseNet(nn.Module):
    """Gives a logit per class at every `stride_px` of a picture of any size."""

    def __init__(self, spec: DenseSpec, weights: str = "none") -> None:
        """Starts the backbone from `weights`, which is `pretrained`, `none` or a file's path."""
        super().__init__()
        self.spec = spec
        self.backbone = _backbone(spec.backbone, weights)
        for layer in self.backbone.modules():
            if type(layer) is nn.Conv2d and layer.groups > 1 and layer.stride[0] > 1:
                layer.__class__ = _FullPrecisionOnCpu
        fine, coarse = self.backbone.feature_info.channels()
        self.from_fine = nn.Conv2d(fine, HEAD_WIDTH, 1, bias=False)
        self.from_coarse = nn.Conv2d(coarse, HEAD_WIDTH, 1, bias=False)
        subpixels = HEAD_STRIDE_PX // spec.stride_px
        self.logits = nn.Conv2d(HEAD_WIDTH, len(spec.classes) * subpixels**2, 1)
        self.head = nn.Sequential(
            nn.BatchNorm2d(HEAD_WIDTH),
            nn.ReLU(inplace=True),
            nn.Conv2d(HEAD_WIDTH, HEAD_WIDTH, 3, padding=1, bias=False),
            nn.BatchNorm2d(HEAD_WIDTH),
            nn.ReLU(inplace=True),
        )
        self.unfold = nn.PixelShuffle(subpixels)
        # Targets are rare, and starting from a low probability keeps the first steps stable.
        assert self.logits.bias is not None
        nn.init.constant_(self.logits.bias, -4)

    def forward(self, pixels: Tensor) -> Tensor:
        """Returns logits of shape (n, rows, columns, classes).

        The pixels are (n, height, width, 3), from 0 to 255, in any dtype.
        """
        scaled = normalize_local_contrast(pixels.permute(0, 3, 1, 2).float())
        fine, coarse = self.backbone(scaled)
        context = functional.interpolate(self.from_coarse(coarse), scale_factor=2.0)
        logits: Tensor = self.unfold(self.logits(self.head(self.from_fine(fine) + context)))
        return logits.permute(0, 2, 3, 1)


def normalize_local_contrast(pixels: Tensor) -> Tensor:
    """Returns each pixel's difference from its surroundings, in units of their contrast.

    That takes out most of what differs between labs: the stain's hue and depth, and the sharpening.
    """

    def local_mean(values: Tensor) -> Tensor:
        # ONNX Runtime takes these two means far faster than it pools.
        rows = values.unflatten(2, (-1, ALIGN_PX)).mean(3)
        blocks = rows.unflatten(3, (-1, ALIGN_PX)).mean(4)
        return functional.avg_pool2d(blocks, 3, 1, 1, count_include_pad=False)

    def upsample(blocks: Tensor) -> Tensor:
        return functional.interpolate(blocks, scale_factor=float(ALIGN_PX), mode="bilinear")

    centred = pixels - upsample(local_mean(pixels))
    contrast = local_mean(centred.abs()).mean(1, keepdim=True)
    # Adding 10 keeps noise on glass from being amplified. The gain of 0.8 gives the standard
    # deviation of ImageNet's normalised pictures.
    return centred * upsample(0.8 / (contrast + 10))


class _FullPrecisionOnCpu(nn.Conv2d):
    """Trains a convolution in float32 on a CPU, even under autocast.

    There, the gradient of a strided depthwise convolution is 20 times slower in bfloat16.
    """

    def forward(self, features: Tensor) -> Tensor:
        if not (self.training and features.is_cpu):
            return super().forward(features)
        with torch.autocast("cpu", enabled=False):
            return super().forward(features.float()).to(features.dtype)


def _backbone(name: str, weights: str) -> Any:
    """Returns the first stages of a timm model, which give its features at strides 8 and 16."""
    require_backbone(name)
    try:
        with torch.device("meta"):
            stages: Any = timm.create_model(name, features_only=True).feature_info
        strides = stages.reduction()
        wanted = [strides.index(HEAD_STRIDE_PX), strides.index(ALIGN_PX)]
    except (RuntimeError, ValueError) as error:
        raise InputError(f"{name} has no features at strides 8 and 16; choose a CNN") from error
    nested = "." in stages.module_name(wanted[-1])
    return create_backbone(
        name,
        weights,
        features_only=True,
        # This wrapper drops the later stages.
        feature_cfg={"feature_cls": "list", "flatten_sequential": nested},
        out_indices=wanted,
    )
