"""Defines a deployment for each model. They call the same functions as the commands."""

from typing import Any

from ray import serve

from mucosa.conf.server import Served
from mucosa.libs.eoe.model import Classifier
from mucosa.libs.eoe.scoring import PatchScores, score_image
from mucosa.libs.eoe.settings import Vote
from mucosa.libs.eoe.voting import Prediction
from mucosa.libs.eos.counting import Count, count_site, count_slide
from mucosa.libs.eos.detection import Detections, detect
from mucosa.libs.eos.model import EosModel
from mucosa.libs.eos.settings import Counting
from mucosa.libs.errors import explain
from mucosa.libs.hca.cascade import search_slide
from mucosa.libs.hca.findings import Findings
from mucosa.libs.hca.model import HcaModel
from mucosa.libs.mrna.model import ScoreModel
from mucosa.libs.mrna.scoring import Score, ScreenedSource, score_screened, screen_source
from mucosa.libs.parallel import serial_map, usable_cores
from mucosa.libs.slides import SlideFile
from mucosa.serve.lanes import LaneRequest
from mucosa.serve.replica import FULL_BATCH, REQUESTS_AT_ONCE, NetReplica
from mucosa.serve.schemas import ClassifyResponse, CountResponse, ModelIdentity, ScoreResponse
from mucosa.serve.uploads import Upload

NO_ACCESS_LOG = {"enable_access_log": False}


class ImageClassifier(NetReplica):
    """Serves the EoE image classifier."""

    async def classify(
        self, images: list[Upload], mpp: float | None, vote: Vote
    ) -> ClassifyResponse:
        """Returns a prediction for each image. An image that fails gets a reason and no call."""
        classes = self.model.card.classes

        def predict(image: Upload) -> Prediction:
            try:
                with image.as_slide(mpp) as file:
                    scores = score_image(file, self.model.scorer(), serial_map)
            except Exception as error:
                scores = PatchScores.failed(explain(error, image.name))
            return Prediction.of(image.name, scores, classes, vote)

        predictions = [await self.run(predict, image) for image in images]
        return ClassifyResponse(model=self.about, positive=classes[1], predictions=predictions)


class EosinophilCounter(NetReplica):
    """Serves the eosinophil model."""

    async def count(self, images: list[Upload], mpp: float | None, rule: Counting) -> CountResponse:
        """Returns each image's peak count, and the peak of all of them as one biopsy site."""

        def count(image: Upload) -> Count:
            try:
                with image.as_slide(mpp) as file:
                    detections = detect(file, self.model, serial_map)
            except Exception as error:
                detections = Detections.failed(explain(error, image.name))
            return count_slide(image.name, detections, rule)

        counts = [await self.run(count, image) for image in images]
        return CountResponse(model=self.about, slides=counts, peak=count_site(counts))


class GanglionSearch(NetReplica):
    """Serves the ganglion cell model."""

    async def search(self, file: SlideFile) -> Findings:
        """Searches a slide on this replica alone, whereas a job spreads it over all of them."""
        return await self.run(
            lambda slide: search_slide(slide, self.model, spread=serial_map), file
        )


class MrnaScorer:
    """Serves the mRNA score, and scores concurrent requests as one batch."""

    def __init__(self, model: ScoreModel) -> None:
        self._model = model
        self._about = ModelIdentity(**model.about)

    async def score(self, request: LaneRequest) -> ScoreResponse:
        """Returns the scores and the call for each sample in the request."""
        scores = await self._score_batch(screen_source(self._model, request.source()))
        return ScoreResponse(model=self._about, positive=self._model.card.positive, scores=scores)

    @serve.batch(max_batch_size=FULL_BATCH, batch_wait_timeout_s=0)
    async def _score_batch(self, sources: list[ScreenedSource]) -> list[list[Score]]:
        return score_screened(self._model, sources)


def bind(task: str, served: Served) -> serve.Application:
    """Returns the deployment of `hca`, `eos`, `eoe` or `mrna`, to put into any Serve graph."""
    kinds: dict[str, tuple[Any, Any]] = {
        "hca": (GanglionSearch, HcaModel),
        "eos": (EosinophilCounter, EosModel),
        "eoe": (ImageClassifier, Classifier),
        "mrna": (MrnaScorer, ScoreModel),
    }
    replica_class, model_class = kinds[task]
    model = model_class.load(served.model)
    has_nets = issubclass(replica_class, NetReplica)
    max_ongoing = REQUESTS_AT_ONCE if has_nets else FULL_BATCH
    deployment = serve.deployment(
        replica_class,
        name=task,
        ray_actor_options={"num_cpus": served.cpus, "num_gpus": served.gpus},
        max_ongoing_requests=max_ongoing,
        max_queued_requests=served.queue,
        logging_config=NO_ACCESS_LOG,
        autoscaling_config={
            "min_replicas": served.least,
            "max_replicas": max_replicas(served),
            "target_ongoing_requests": max_ongoing / 2,
            "upscale_delay_s": 0,
            "downscale_delay_s": served.idle_s,
            "metrics_interval_s": 1,
            "look_back_period_s": 4,
        },
    )
    bound: serve.Application = deployment.bind(model.on(device_of(served)) if has_nets else model)
    return bound


def max_replicas(served: Served) -> int:
    """Returns `most` if it is set, or else one replica per core and no fewer than `least`."""
    return served.most or max(served.least, usable_cores())


def device_of(served: Served) -> str:
    """Returns the device that a model's replicas run on."""
    return "cuda" if served.gpus else "cpu"
