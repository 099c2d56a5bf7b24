"""What a user can set in a search or a training. Light enough for `--help` to import."""

from typing import Literal

from pydantic import BaseModel, Field

from mucosa.libs.nets.schedule import Schedule

SMALL_BACKBONE = "mobilenetv4_conv_small.e2400_r224_in1k"

Level = Literal["layers", "verification", "second_look", "context"]


class SearchSettings(BaseModel, frozen=True, extra="forbid"):
    min_submucosa_mm2: float = Field(
        2.0, ge=0, description="submucosa that one section must show for an adequate specimen"
    )
    without: tuple[Level, ...] = Field(
        (), description="levels to switch off: layers, verification, second_look, context"
    )


class TrainSettings(BaseModel, frozen=True, extra="forbid"):
    description: str = Field("the lab's own slides", description="what the data is, for reports")
    calibration_share: float = Field(
        0.2, ge=0, lt=0.6, description="annotated area kept from the nets, to calibrate scores on"
    )
    seed: int = Field(0, ge=0, description="seeds every random choice")
    segmenter: Schedule = Schedule(
        backbone=SMALL_BACKBONE, mpp=3, steps=600, crop_px=112, learning_rate=2e-3
    )
    proposer: Schedule = Schedule(
        backbone=SMALL_BACKBONE, mpp=1, steps=1000, crop_px=96, learning_rate=2e-3
    )
    verifier: Schedule = Schedule(
        backbone="resnet18.a1_in1k", mpp=0.7, steps=1000, crop_px=96, learning_rate=1e-3
    )
