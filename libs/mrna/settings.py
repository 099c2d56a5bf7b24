"""Defines what a user can set for the mRNA score.

Its imports are kept light, since `--help` loads it.
"""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

PAPER_CUTOFF = 25.0


class Normalisation(BaseModel, frozen=True, extra="forbid"):
    """Holds the settings for scaling lanes and for their QC."""

    housekeepers: tuple[str, ...] = Field((), description="by default, those of the code set")
    background: Literal["none", "threshold"] = Field(
        "none", description="threshold floors counts at the mean of the lane's negatives"
    )
    reference_level: float | None = Field(
        None, gt=0, description="what housekeepers are scaled to; by default the cohort's mean"
    )
    qc: Literal["all", "paper", "none"] = Field(
        "all", description="what fails a lane: all checks, the paper's limits, or none"
    )


class Recipe(Normalisation, frozen=True):
    """Holds the settings for training and cross-validating a model."""

    description: str = Field("the lab's own cohort", description="what the data is, for reports")
    positive: str | None = Field(None, description="the label that is called by the cut-off")
    classifier: Literal["forest", "logistic"] = Field(
        "forest", description="forest, on weighted factors, or logistic, on all transcripts"
    )
    cutoff: Literal["roc", "paper"] | Annotated[float, Field(gt=0, le=100)] = Field(
        "roc", description="roc (from out-of-fold scores), paper (25), or a number"
    )
    extras: tuple[str, ...] = Field((), description="numeric columns of the manifest to learn from")
    marker: str | None = Field(None, description="gene of the secondary loop; IGHE if it is there")
    trees: int = Field(300, ge=10, description="in the forest")
    folds: int = Field(5, ge=2, description="of cross-validation")
    repeats: int = Field(5, ge=0, description="of cross-validation; 0 skips it")
    seed: int = Field(0, ge=0, description="seeds every random choice")
