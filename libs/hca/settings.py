"""What a user can set in a search or a training. Light enough for `--help` to import."""

from typing import Literal

from pydantic import BaseModel, Field

from mucosa.libs.nets.schedule import SMALL_BACKBONE, Schedule, Training

Level = Literal["layers", "verification", "second_look", "context"]


class SearchSettings(BaseModel, frozen=True, extra="forbid"):
    min_submucosa_mm2: float = Field(
        2.0, ge=0, description="submucosa that one section must show for an adequate specimen"
    )
    without: tuple[Level, ...] = Field(
        (), description="levels to switch off: layers, verification, second_look, context"
    )


class TrainSettings(Training, frozen=True):
    segmenter: Schedule = Schedule(
        backbone=SMALL_BACKBONE, mpp=3, steps=600, crop_px=112, learning_rate=2e-3
    )
    proposer: Schedule = Schedule(
        backbone=SMALL_BACKBONE, mpp=1, steps=1000, crop_px=96, learning_rate=2e-3
    )
    verifier: Schedule = Schedule(
        backbone="resnet18.a1_in1k", mpp=0.7, steps=1000, crop_px=96, learning_rate=1e-3
    )
