"""What a user can set in a count or a training. Light enough for `--help` to import."""

from pydantic import BaseModel, Field

from mucosa.libs.nets.config import SMALL_BACKBONE, NetConfig, TrainingConfig

MATCH_UM = 4.0
# With none, a net knows an eosinophil by its red alone, and counts lymphocytes where that fades.
DULLED = 0.4


class Counting(BaseModel, frozen=True, extra="forbid"):
    field_mm2: float = Field(
        0.3, ge=0.01, le=2, description="area of the circular high-power field"
    )
    threshold: int = Field(15, ge=1, description="cells in one field that mean active disease")
    min_epithelium_mm2: float = Field(
        0.15, gt=0, description="squamous epithelium that one section must show to be adequate"
    )


class TrainSettings(TrainingConfig, frozen=True):
    cell_radius_um: float = Field(6, gt=0, description="about that of the cells to be found")
    segmenter: NetConfig = NetConfig(
        backbone=SMALL_BACKBONE,
        mpp=2,
        steps=400,
        crop_px=112,
        learning_rate=2e-3,
        dulled_share=DULLED,
    )
    detector: NetConfig = NetConfig(
        backbone="resnet18.a1_in1k",
        mpp=0.5,
        steps=1600,
        crop_px=96,
        learning_rate=1e-3,
        dulled_share=DULLED,
    )
