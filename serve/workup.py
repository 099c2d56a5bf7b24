"""The EoE work-up: one patient's images and lanes go to three models at once."""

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

CLASSIFIER, COUNT, MRNA = "image classifier", "eosinophil count", "mRNA score"


async def work_up(
    models: Mapping[str, Any], images: list[Upload], mpp: float | None, lanes: LaneRequest
) -> WorkupResponse:
    """`models` has the handles of those of `eoe`, `eos` and `mrna` that are served."""
    faults: dict[str, list[str]] = {}

    async def consult(name: str, task: str, method: str, given: object, *arguments: object) -> Any:
        try:
            if task not in models or not given:
                raise InputError(
                    "nothing was sent for it" if task in models else "it is not served"
                )
            return await call_with_retry(getattr(models[task], method), *arguments)
        except BackPressureError:
            raise
        except Exception as error:  # the others' findings are still worth having
            faults[name] = [explain(error, "it")]
            return None

    classified, counted, scored = await asyncio.gather(
        consult(CLASSIFIER, "eoe", "classify", images, images, mpp, Vote()),
        consult(COUNT, "eos", "count", images, images, mpp, Counting()),
        consult(MRNA, "mrna", "score", lanes.files, lanes),
    )
    findings: dict[str, workup.Finding] = dict.fromkeys((CLASSIFIER, COUNT, MRNA), "no result")
    if classified:
        findings[CLASSIFIER] = workup.of_images(classified.predictions, classified.positive)
        faults[CLASSIFIER] = [each.reason for each in classified.predictions if each.reason]
    if counted:
        findings[COUNT], faults[COUNT] = workup.of_count(counted.peak), counted.peak.reasons
    if scored:
        (score,) = scored.scores
        findings[MRNA], faults[MRNA] = workup.of_score(score, scored.positive), score.reasons
    comparison = workup.compare(findings, faults)
    return WorkupResponse(**dict(comparison), classifier=classified, count=counted, mrna=scored)
