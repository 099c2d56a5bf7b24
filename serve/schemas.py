"""Defines the responses of the deployments and of the prediction routes."""

from pydantic import BaseModel

from mucosa.libs.eoe.voting import Prediction
from mucosa.libs.eos.counting import Count
from mucosa.libs.mrna.scoring import Score
from mucosa.libs.workup import Comparison


class ModelIdentity(BaseModel, frozen=True):
    """Identifies the model that answered, and gives its notice to users."""

    identity: str
    notice: str


class ClassifyResponse(BaseModel, frozen=True):
    """Holds a prediction for each image, and the name of the positive class."""

    model: ModelIdentity
    positive: str
    predictions: list[Prediction]


class CountResponse(BaseModel, frozen=True):
    """Holds each image's eosinophil count, and in `peak` that of all the images as one site."""

    model: ModelIdentity
    slides: list[Count]
    # This is the count of all the photographs, taken as one biopsy site.
    peak: Count


class ScoreResponse(BaseModel, frozen=True):
    """Holds each sample's mRNA scores and call, and the name of the positive class."""

    model: ModelIdentity
    positive: str
    scores: list[Score]


class WorkupResponse(Comparison, frozen=True):
    """Compares the models' findings, and holds the full response of each model that gave one."""

    classifier: ClassifyResponse | None
    count: CountResponse | None
    mrna: ScoreResponse | None
