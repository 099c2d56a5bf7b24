"""The frame of a cell detector's training: where it starts from, and its stages on Ray Train."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

from mucosa.conf.schema import CellTraining
from mucosa.libs.bundle import Bundle
from mucosa.libs.cells.labels import LabelledSlide
from mucosa.libs.errors import InputError
from mucosa.libs.io.files import Location, digest, to_path
from mucosa.libs.nets.config import TrainingConfig
from mucosa.libs.nets.pytorch.task import Fit, TrainingTask
from mucosa.libs.nets.spec import DenseSpec
from mucosa.libs.version import code_digest
from mucosa.ray_jobs.runtime.cache import SlideCache
from mucosa.ray_jobs.runtime.inputs import inputs_fingerprint

Model = TypeVar("Model", bound=Bundle[Any, DenseSpec])


def earlier_model(kind: type[Model], config: CellTraining, tested: Iterable[str]) -> Model | None:
    if not config.model:
        return None
    earlier = kind.load(config.model)
    if seen := sorted(filter(earlier.card.trained_on.includes, tested)):
        raise InputError(f"{config.model} was trained on {seen[0]}, who can no longer be held out")
    if earlier.source == str(to_path(config.out)):
        raise InputError("out= is the model to continue from; choose another folder")
    return earlier


def stages(
    slides: Sequence[LabelledSlide],
    config: CellTraining,
    settings: type[TrainingConfig],
    earlier: Model | None,
    cache: SlideCache,
) -> tuple[Location, Fit]:
    """A folder that only this very training uses, and a way to fit nets that resumes from it."""
    # Ray Train is slow to import, and a mistake in the manifest should not have to wait for it.
    from mucosa.ray_jobs.runtime.train.loop import TrainRun
    from mucosa.ray_jobs.runtime.train.trainer import fit, scaling_for

    recipe = config.model_dump(include={*settings.model_fields, "classes", "mpp"} - {"description"})
    state = inputs_fingerprint([slide.entry for slide in slides])
    folder = (
        cache.work / "training" / digest(code_digest(), recipe, state, earlier and earlier.identity)
    )
    numbers = itertools.count(1)

    def fit_stage(tasks: Mapping[str, TrainingTask]) -> None:
        train_run = TrainRun(tasks, folder / f"stage-{next(numbers)}", recipe["seed"])
        fit(train_run, scaling_for(cache.workers))

    return folder, fit_stage
