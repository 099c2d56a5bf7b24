"""The frame of a cell detector's training: where it starts from, and its stages on Ray Train."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

from mucosa.conf.schema import CellTraining
from mucosa.libs.bundle import Bundle
from mucosa.libs.cells.labels import LabelledSlide
from mucosa.libs.errors import InputError
from mucosa.libs.files import Location, digest, locate
from mucosa.libs.nets.lesson import Fit, Lesson
from mucosa.libs.nets.schedule import Training
from mucosa.libs.nets.spec import NetSpec
from mucosa.libs.version import code_digest
from mucosa.ray_jobs.runtime.inputs import state_of
from mucosa.ray_jobs.runtime.keeping import Keeper

Model = TypeVar("Model", bound=Bundle[Any, NetSpec])


def earlier_model(kind: type[Model], config: CellTraining, tested: Iterable[str]) -> Model | None:
    if not config.model:
        return None
    earlier = kind.load(config.model)
    if seen := sorted(filter(earlier.card.trained_on.includes, tested)):
        raise InputError(f"{config.model} was trained on {seen[0]}, who can no longer be held out")
    if earlier.source == str(locate(config.out)):
        raise InputError("out= is the model to continue from; choose another folder")
    return earlier


def stages(
    slides: Sequence[LabelledSlide],
    config: CellTraining,
    settings: type[Training],
    earlier: Model | None,
    keeper: Keeper,
) -> tuple[Location, Fit]:
    """A folder that only this very training uses, and a way to fit nets that resumes from it."""
    # Ray Train is slow to import, and a mistake in the manifest should not have to wait for it.
    from mucosa.ray_jobs.runtime.train_loop import Course
    from mucosa.ray_jobs.runtime.trainer import fit, scaling_for

    recipe = config.model_dump(include={*settings.model_fields, "classes", "mpp"} - {"description"})
    state = state_of([slide.entry for slide in slides])
    folder = (
        keeper.work
        / "training"
        / digest(code_digest(), recipe, state, earlier and earlier.identity)
    )
    numbers = itertools.count(1)

    def fit_stage(lessons: Mapping[str, Lesson]) -> None:
        course = Course(lessons, folder / f"stage-{next(numbers)}", recipe["seed"])
        fit(course, scaling_for(keeper.workers))

    return folder, fit_stage
