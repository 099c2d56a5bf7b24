"""How a net is set up and trained. Light enough for `--help` to import."""

from pydantic import BaseModel, Field


class Schedule(BaseModel, frozen=True, extra="forbid"):
    backbone: str = Field(description="a convolutional timm model")
    weights: str = Field("pretrained", description="pretrained (a download), none, or a local file")
    mpp: float = Field(gt=0, description="µm per pixel that the net sees")
    steps: int = Field(ge=1, description="training steps")
    rounds: int = Field(4, ge=1, description="checkpoints; hard negatives are mined at each")
    batch_size: int = Field(32, ge=2, description="crops per step, over all workers")
    crop_px: int = Field(128, ge=64, multiple_of=16, description="side of a crop")
    learning_rate: float = Field(gt=0, description="peak of a one-cycle schedule")
