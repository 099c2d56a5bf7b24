"""Defines the classifier's settings, with imports light enough for `--help`."""

from typing import Literal, Self

from pydantic import BaseModel, Field, model_validator


class Strategy(BaseModel, frozen=True, extra="forbid"):
    """Says how an image is cut and resized into the net's inputs."""

    name: str = Field(description="strategy=whole_1000|whole_224|patch_448|patch_224 sets these")
    input_px: int = Field(ge=32, le=2048, description="side of what the net sees")
    patch_px: int | None = Field(None, ge=32, description="side of a patch; else the whole image")
    patch_um: float | None = Field(None, ge=8, description="side in µm, in place of patch_px")
    stride: float = Field(0.5, ge=0.1, le=1, description="step between patches, in patches")
    min_tissue: float = Field(0.1, ge=0, lt=1, description="a patch needs more tissue than this")
    white_balance: bool = Field(True, description="undo a tinted or dim lamp first")

    @property
    def is_whole(self) -> bool:
        """Returns whether the net sees the whole image at once, and not patches of it."""
        return self.patch_px is None and self.patch_um is None


class Vote(BaseModel, frozen=True, extra="forbid"):
    """Says how the probabilities of an image's patches become one call."""

    aggregate: Literal["vote", "mean", "clusters"] = Field(
        "vote", description="from patches to a call: vote, mean (probability) or clusters"
    )
    threshold: float = Field(
        0.5, gt=0, le=1, description="the share of votes, or the mean, that makes a positive call"
    )


class Speedup(BaseModel, frozen=True, extra="forbid"):
    """Chooses faster ways to run a classifier on CPUs.

    A model allows only those that changed no held-out call when it was trained.
    """

    precision: Literal["full", "int8"] = Field(
        "full", description="full, or int8 for speed on CPUs"
    )
    share: bool = Field(False, description="overlapping patches share their first layers, on CPUs")

    @property
    def overrides(self) -> str:
        """Returns the command-line overrides that ask for this speed-up, or "" if there is none."""
        overrides = []
        if self.precision == "int8":
            overrides.append("precision=int8")
        if self.share:
            overrides.append("share=true")
        return " ".join(overrides)


class Recipe(BaseModel, frozen=True, extra="forbid"):
    """Says how a cohort is split, and how a classifier is trained on it."""

    preset: str = Field(description="paper: its balanced split, no stain jitter, no early stop")
    description: str = Field("the lab's own images", description="what the data is, for reports")
    positive: str | None = Field(None, description="the label that means disease, if not plain")
    backbone: str = Field("resnet50.a1_in1k", description="any timm model")
    weights: str = Field("pretrained", description="pretrained (a download), none, or a local file")
    frozen: bool = Field(False, description="fit only the last layer, on cached features")
    epochs: int = Field(12, ge=1, description="passes over the patches, at most")
    batch_size: int = Field(32, ge=2, description="224 px patches per step, over all workers")
    learning_rate: float = Field(3e-4, gt=0, description="peak of a one-cycle schedule")
    stain_jitter: bool = Field(True, description="vary the stain of each patch")
    test_share: float = Field(0.3, ge=0, lt=1, description="patients to report on, without a split")
    balance: bool = Field(False, description="drop images until each size has equal classes")
    watch_share: float = Field(
        0.15, ge=0, le=0.5, description="training patients set aside for early stopping"
    )
    patience: int = Field(3, ge=0, description="worse epochs in a row that are sat out")
    seed: int = Field(0, ge=0, description="seeds every random choice")

    @model_validator(mode="after")
    def _frozen_needs_weights(self) -> Self:
        if self.frozen and self.weights == "none":
            raise ValueError("frozen=true needs weights that have been trained")
        return self
