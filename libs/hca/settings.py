"""Defines what a user can set in a search or a training.

It imports nothing slow, since `--help` needs it.
"""

from typing import Literal

from pydantic import BaseModel, Field

from mucosa.libs.nets.config import TRANSFORMER_BACKBONE, NetConfig, TrainingConfig

Level = Literal["layers", "verification", "second_look", "context"]


class SearchSettings(BaseModel, frozen=True, extra="forbid"):
    """Holds the limit of adequacy, and the levels of the search that are switched off."""

    min_submucosa_mm2: float = Field(
        2.0, ge=0, description="submucosa under mucosa that one section must show to be adequate"
    )
    without: tuple[Level, ...] = Field(
        (), description="levels to switch off: layers, verification, second_look, context"
    )

    @property
    def cautions(self) -> list[str]:
        """Returns what a reader must be told if the search was less strict than the default."""
        usual_mm2 = SearchSettings().min_submucosa_mm2
        cautions = []
        if self.without:
            cautions.append(f"The search ran without {' and '.join(self.without)}.")
        if self.min_submucosa_mm2 < usual_mm2:
            cautions.append(
                f"A section counted as adequate from {self.min_submucosa_mm2:g} mm² of "
                f"submucosa, and not the usual {usual_mm2:g}."
            )
        return cautions


class TrainSettings(TrainingConfig, frozen=True):
    """Holds how each of a ganglion model's three nets is built and trained."""

    distil: bool = Field(
        False, description="train a new proposal net, with that of model= as its teacher"
    )
    segmenter: NetConfig = NetConfig(
        backbone=TRANSFORMER_BACKBONE,
        mpp=4,
        steps=600,
        batch_size=8,
        crop_px=256,
        learning_rate=1e-3,
    )
    proposer: NetConfig = NetConfig(
        backbone="resnet18.a1_in1k",
        mpp=1,
        steps=1000,
        crop_px=80,
        learning_rate=1e-3,
        shrunken_share=0.25,
        pasted_share=0.25,
    )
    verifier: NetConfig = NetConfig(
        backbone=TRANSFORMER_BACKBONE,
        blocks=8,
        mpp=0.5,
        steps=600,
        batch_size=24,
        crop_px=96,
        learning_rate=1e-3,
        shrunken_share=0.3,
        pasted_share=0.35,
    )
