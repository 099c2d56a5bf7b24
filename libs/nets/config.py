"""Holds the settings of a net and of its training.

It imports nothing slow, because `--help` reads it.
"""

from pydantic import BaseModel, Field

SMALL_BACKBONE = "mobilenetv4_conv_small.e2400_r224_in1k"
TRANSFORMER_BACKBONE = "vit_small_patch14_dinov2.lvd142m"


class Schedule(BaseModel, frozen=True, extra="forbid"):
    """Sets how long a net is trained, and at what batch size and learning rate."""

    steps: int = Field(ge=1, description="training steps")
    rounds: int = Field(4, ge=1, description="checkpoints; hard negatives are mined at each")
    batch_size: int = Field(32, ge=2, description="crops per step, over all workers")
    learning_rate: float = Field(gt=0, description="peak of a one-cycle schedule")


class NetConfig(Schedule, frozen=True):
    """Sets a dense net's backbone, scale and augmentations, in addition to its schedule."""

    backbone: str = Field(description="a convolutional timm model, or one of its plain ViTs")
    blocks: int = Field(6, ge=1, description="how many of a ViT's blocks are kept")
    weights: str = Field("pretrained", description="pretrained (a download), none, or a local file")
    mpp: float = Field(gt=0, description="µm per pixel that the net sees")
    crop_px: int = Field(
        128, ge=64, multiple_of=16, description="side of a crop, and of a ViT's window"
    )
    dulled_share: float = Field(0, ge=0, le=1, description="crops shown as if poorly stained")
    shrunken_share: float = Field(
        0, ge=0, le=1, description="crops whose cell is shown smaller and darker"
    )
    pasted_share: float = Field(
        0, ge=0, le=1, description="crops whose cell is shown amid another crop's tissue"
    )


class TrainingConfig(BaseModel, frozen=True, extra="forbid"):
    """Holds the settings that the trainings of both cell models share."""

    description: str = Field("the lab's own slides", description="what the data is, for reports")
    calibration_share: float = Field(
        0.2, ge=0, lt=0.6, description="annotated area kept from the nets, to calibrate scores on"
    )
    seed: int = Field(0, ge=0, description="seeds every random choice")
