"""What the deployments answer."""

from pydantic import BaseModel

from mucosa.libs.eoe.voting import Prediction
from mucosa.libs.eos.counting import Count
from mucosa.libs.mrna.scoring import Score
from mucosa.libs.workup import Comparison


class ModelIdentity(BaseModel, frozen=True):
    identity: str
    notice: str


class ClassifyResponse(BaseModel, frozen=True):
    model: ModelIdentity
    positive: str
    predictions: list[Prediction]


class CountResponse(BaseModel, frozen=True):
    model: ModelIdentity
    slides: list[Count]
    # Of all the photographs, as one site.
    peak: Count


class ScoreResponse(BaseModel, frozen=True):
    model: ModelIdentity
    positive: str
    scores: list[Score]


class WorkupResponse(Comparison, frozen=True):
    classifier: ClassifyResponse | None
    count: CountResponse | None
    mrna: ScoreResponse | None
