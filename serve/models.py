"""A deployment for each model. They call the functions that the commands call."""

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
from mucosa.libs.mrna.cohort import Cohort
from mucosa.libs.mrna.model import ScoreModel
from mucosa.libs.mrna.scoring import Score, cohort_for, score_cohort
from mucosa.libs.parallel import serial_map, usable_cores
from mucosa.libs.slides import SlideFile
from mucosa.serve.lanes import LaneRequest
from mucosa.serve.replica import FULL_BATCH, REQUESTS_AT_ONCE, NetReplica
from mucosa.serve.schemas import ClassifyResponse, CountResponse, ModelIdentity, ScoreResponse
from mucosa.serve.uploads import Upload

QUIET = {"enable_access_log": False}


class ImageClassifier(NetReplica):
    async def classify(
        self, images: list[Upload], mpp: float | None, vote: Vote
    ) -> ClassifyResponse:
        def predict(image: Upload) -> Prediction:
            try:
                with image.as_slide(mpp) as file:
                    reading = score_image(file, self.model.scorer(), serial_map)
            except Exception as error:
                reading = PatchScores.failed(explain(error, image.name))
            return Prediction.of(image.name, reading, classes, vote)

        classes = self.model.card.classes
        predictions = [await self.run(predict, image) for image in images]
        return ClassifyResponse(model=self.about, positive=classes[1], predictions=predictions)


class EosinophilCounter(NetReplica):
    async def count(self, images: list[Upload], mpp: float | None, rule: Counting) -> CountResponse:
        def count(image: Upload) -> Count:
            try:
                with image.as_slide(mpp) as file:
                    found = detect(file, self.model, serial_map)
            except Exception as error:
                found = Detections.failed(explain(error, image.name))
            return count_slide(image.name, found, rule)

        counts = [await self.run(count, image) for image in images]
        return CountResponse(model=self.about, slides=counts, peak=count_site(counts))


class GanglionSearch(NetReplica):
    async def search(self, file: SlideFile) -> Findings:
        """On this replica alone. A job spreads one slide over them all."""
        return await self.run(lambda each: search_slide(each, self.model, spread=serial_map), file)


class MrnaScorer:
    def __init__(self, model: ScoreModel) -> None:
        self._model, self._about = model, ModelIdentity(**model.about)

    async def score(self, request: LaneRequest) -> ScoreResponse:
        scores = await self._score_together(cohort_for(self._model, request.source()))
        return ScoreResponse(model=self._about, positive=self._model.card.positive, scores=scores)

    @serve.batch(max_batch_size=FULL_BATCH, batch_wait_timeout_s=0)
    async def _score_together(self, cohorts: list[Cohort]) -> list[list[Score]]:
        model = self._model
        scores = iter(score_cohort(Cohort.joined(cohorts), model.scorers, model.card.positive))
        return [[next(scores) for _ in cohort.samples] for cohort in cohorts]


def bind(task: str, served: Served) -> serve.Application:
    """The deployment of `hca`, `eos`, `eoe` or `mrna`, to put into any graph."""
    kinds: dict[str, tuple[Any, Any]] = {
        "hca": (GanglionSearch, HcaModel),
        "eos": (EosinophilCounter, EosModel),
        "eoe": (ImageClassifier, Classifier),
        "mrna": (MrnaScorer, ScoreModel),
    }
    replica, bundle = kinds[task]
    model, has_nets = bundle.load(served.model), issubclass(replica, NetReplica)
    at_once = REQUESTS_AT_ONCE if has_nets else FULL_BATCH
    deployment = serve.deployment(
        replica,
        name=task,
        ray_actor_options={"num_cpus": served.cpus, "num_gpus": served.gpus},
        max_ongoing_requests=at_once,
        max_queued_requests=served.queue,
        logging_config=QUIET,
        autoscaling_config={
            "min_replicas": served.least,
            "max_replicas": most_replicas(served),
            "target_ongoing_requests": at_once / 2,
            "upscale_delay_s": 0,
            "downscale_delay_s": served.idle_s,
            "metrics_interval_s": 1,
            "look_back_period_s": 4,
        },
    )
    bound: serve.Application = deployment.bind(model.on(device_of(served)) if has_nets else model)
    return bound


def most_replicas(served: Served) -> int:
    return served.most or max(served.least, usable_cores())


def device_of(served: Served) -> str:
    return "cuda" if served.gpus else "cpu"
