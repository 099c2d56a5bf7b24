"""What the deployments answer."""

from pydantic import BaseModel

from mucosa.libs.eoe.voting import Prediction
from mucosa.libs.eos.counting import Count
from mucosa.libs.mrna.scoring import Score
from mucosa.libs.workup import Comparison


class ModelIdentity(BaseModel, frozen=True):
    identity: str
    notice: str


class Classified(BaseModel, frozen=True):
    model: ModelIdentity
    positive: str
    predictions: list[Prediction]


class Counted(BaseModel, frozen=True):
    model: ModelIdentity
    slides: list[Count]
    # Of all the photographs, as one site.
    peak: Count


class Scored(BaseModel, frozen=True):
    model: ModelIdentity
    positive: str
    scores: list[Score]


class WorkedUp(Comparison, frozen=True):
    classifier: Classified | None
    count: Counted | None
    mrna: Scored | None
