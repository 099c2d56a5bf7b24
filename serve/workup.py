"""Runs the EoE work-up, which sends one patient's images and lanes to three models at once."""

import asyncio
from collections.abc import Mapping
from typing import Any

from ray.serve.exceptions import BackPressureError

from mucosa.libs import workup
from mucosa.libs.eoe.settings import Vote
from mucosa.libs.eos.settings import Counting
from mucosa.libs.errors import InputError, explain
from mucosa.serve.lanes import LaneRequest
from mucosa.serve.replica import call_with_retry
from mucosa.serve.schemas import WorkupResponse
from mucosa.serve.uploads import Upload

CLASSIFIER = "image classifier"
COUNT = "eosinophil count"
MRNA = "mRNA score"


async def work_up(
    models: Mapping[str, Any], images: list[Upload], mpp: float | None, lanes: LaneRequest
) -> WorkupResponse:
    """Returns each model's finding for one patient, and whether the findings agree.

    `models` has a handle for each of `eoe`, `eos` and `mrna` that is served. A model that is
    missing or fails gives no result and a reason.
    """
    faults: dict[str, list[str]] = {}

    async def call_model(
        name: str, task: str, method: str, files: list[Upload], *arguments: object
    ) -> Any:
        try:
            if task not in models:
                raise InputError("it is not served")
            if not files:
                raise InputError("nothing was sent for it")
            return await call_with_retry(getattr(models[task], method), *arguments)
        except BackPressureError:
            raise
        except Exception as error:  # The other models' findings are still worth having.
            faults[name] = [explain(error, "it")]
            return None

    classified, counted, scored = await asyncio.gather(
        call_model(CLASSIFIER, "eoe", "classify", images, images, mpp, Vote()),
        call_model(COUNT, "eos", "count", images, images, mpp, Counting()),
        call_model(MRNA, "mrna", "score", lanes.files, lanes),
    )
    findings: dict[str, workup.Finding] = dict.fromkeys((CLASSIFIER, COUNT, MRNA), "no result")
    if classified:
        findings[CLASSIFIER] = workup.of_images(classified.predictions, classified.positive)
        faults[CLASSIFIER] = [image.reason for image in classified.predictions if image.reason]
    if counted:
        findings[COUNT] = workup.of_count(counted.peak)
        faults[COUNT] = counted.peak.reasons
    if scored:
        (score,) = scored.scores
        findings[MRNA] = workup.of_score(score, scored.positive)
        faults[MRNA] = score.reasons
    comparison = workup.compare(findings, faults)
    return WorkupResponse(**dict(comparison), classifier=classified, count=counted, mrna=scored)
