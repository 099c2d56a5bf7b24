"""Holds what a user can set in a count or a training.

It imports nothing slow, because `--help` reads it.
"""

from pydantic import BaseModel, Field

from mucosa.libs.nets.config import SMALL_BACKBONE, NetConfig, TrainingConfig

# A detection this near a labelled cell has found it.
MATCH_UM = 4.0
# This share of the crops is shown as if poorly stained. With none, a net knows an eosinophil by its
# red alone, and counts lymphocytes where that fades.
DULLED_SHARE = 0.4


class Counting(BaseModel, frozen=True, extra="forbid"):
    """Sets the field, the threshold, and how much epithelium a count needs."""

    field_mm2: float = Field(
        0.3, ge=0.01, le=2, description="area of the circular high-power field"
    )
    threshold: int = Field(15, ge=1, description="cells in one field that mean active disease")
    min_epithelium_mm2: float = Field(
        0.15, gt=0, description="squamous epithelium that one section must show to be adequate"
    )


class TrainSettings(TrainingConfig, frozen=True):
    """Sets how the two nets of an eosinophil model are trained."""

    cell_radius_um: float = Field(6, gt=0, description="about that of the cells to be found")
    segmenter: NetConfig = NetConfig(
        backbone=SMALL_BACKBONE,
        mpp=2,
        steps=400,
        crop_px=112,
        learning_rate=2e-3,
        dulled_share=DULLED_SHARE,
    )
    detector: NetConfig = NetConfig(
        backbone="resnet18.a1_in1k",
        mpp=0.5,
        steps=1600,
        crop_px=96,
        learning_rate=1e-3,
        dulled_share=DULLED_SHARE,
    )
