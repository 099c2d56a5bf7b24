"""Defines the dense net that is built on the first blocks of a pretrained vision transformer."""

import torch
from torch import Tensor, nn

from mucosa.libs.nets.pytorch.backbone import create_backbone
from mucosa.libs.nets.spec import ALIGN_PX, TransformerSpec

HEAD_WIDTH = 64
# The last block learns at this share of the head's rate, and each earlier one more slowly still.
# At four times the share, DINOv2 loses its features within a hundred steps.
BACKBONE_LR_SCALE = 0.05
LAYER_DECAY = 0.8


class TransformerNet(nn.Module):
    """Gives a logit per class at every `stride_px` of a picture that is `window_px` square."""

    mean: Tensor
    spread: Tensor  # the standard deviation

    def __init__(self, spec: TransformerSpec, weights: str = "none") -> None:
        """Starts the backbone from `weights`, which is `pretrained`, `none` or a file's path."""
        super().__init__()
        self.spec = spec
        # timm resamples the pretrained patch and position embeddings to these sizes.
        self.backbone = create_backbone(
            spec.backbone, weights, img_size=spec.window_px, patch_size=ALIGN_PX, num_classes=0
        )
        self.backbone.blocks = self.backbone.blocks[: spec.blocks]
        for block in self.backbone.blocks:
            # With a few hundred tokens, the fused kernel trains far more slowly on a CPU.
            block.attn.fused_attn = False
        # The earliest layers would hardly change, and freezing them saves a quarter of the time.
        self.backbone.requires_grad_(False)
        for trained in (self.backbone.blocks[spec.blocks // 3 :], self.backbone.norm):
            trained.requires_grad_(True)
        config = self.backbone.pretrained_cfg
        self.register_buffer("mean", 255 * torch.tensor(config["mean"]))
        self.register_buffer("spread", 255 * torch.tensor(config["std"]))

        subpixels = ALIGN_PX // spec.stride_px
        self.head = nn.Sequential(
            nn.Conv2d(self.backbone.embed_dim, HEAD_WIDTH * subpixels**2, 1),
            nn.PixelShuffle(subpixels),
            nn.GELU(),
            nn.Conv2d(HEAD_WIDTH, HEAD_WIDTH, 3, padding=1),
            nn.GELU(),
        )
        self.logits = nn.Conv2d(HEAD_WIDTH, len(spec.classes), 1)
        assert self.logits.bias is not None
        nn.init.constant_(self.logits.bias, -4)

    def forward(self, pixels: Tensor) -> Tensor:
        """Returns logits of shape (n, rows, columns, classes).

        The pixels are (n, height, width, 3), from 0 to 255, in any dtype.
        """
        scaled = ((pixels.float() - self.mean) / self.spread).permute(0, 3, 1, 2)
        tokens = self.backbone.forward_features(scaled)[:, self.backbone.num_prefix_tokens :]
        grid = tokens.unflatten(1, self.backbone.patch_embed.grid_size).permute(0, 3, 1, 2)
        logits: Tensor = self.logits(self.head(grid))
        return logits.permute(0, 2, 3, 1)

    def lr_scale(self, parameter: str) -> float:
        """Returns the share of the learning rate that the named parameter learns at."""
        match parameter.split("."):
            case ["backbone", "blocks", index, *_]:
                later_blocks = len(self.backbone.blocks) - 1 - int(index)
                return BACKBONE_LR_SCALE * LAYER_DECAY**later_blocks
            case ["backbone", *_]:
                return BACKBONE_LR_SCALE
        return 1.0
