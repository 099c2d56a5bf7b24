"""Holds what the commands that train a cell model share, from the manifest to the bundle."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from pydantic import BaseModel

from mucosa.conf.schema import CellTraining
from mucosa.libs.bundle import Bundle, write_bundle
from mucosa.libs.cells.labels import LabelledSlide, LabelSet
from mucosa.libs.errors import InputError
from mucosa.libs.io.files import Location, digest, to_path
from mucosa.libs.manifest import ManifestEntry
from mucosa.libs.nets.config import TrainingConfig
from mucosa.libs.nets.pytorch.task import Fit, TrainingTask
from mucosa.libs.nets.spec import DenseSpec, StoredNet
from mucosa.libs.version import code_digest
from mucosa.ray_jobs.runtime.cache import SlideCache
from mucosa.ray_jobs.runtime.command import ALL_DONE, SOME_FAILED
from mucosa.ray_jobs.runtime.console import log_lines
from mucosa.ray_jobs.runtime.inputs import inputs_fingerprint, split_by_stain
from mucosa.ray_jobs.runtime.output import Output, open_output
from mucosa.ray_jobs.runtime.workers.start import start_workers
from mucosa.ray_jobs.steps.cell_labels import load_labels

Model = TypeVar("Model", bound=Bundle[Any, DenseSpec])


@dataclass(frozen=True)
class CellTrainingJob(Generic[Model]):
    """Holds a training command's labelled slides, its workers and its output."""

    config: CellTraining
    model_class: type[Model]
    # This is the model to continue from, if there is one.
    earlier: Model | None
    output: Output
    cache: SlideCache
    slides: list[LabelledSlide]
    problems: list[str]
    left_out: list[str]

    def stages(
        self, slides: Sequence[LabelledSlide], settings: type[TrainingConfig]
    ) -> tuple[Location, Fit]:
        """Returns a folder that only this training uses, and a `Fit` that resumes from it."""
        # Ray Train is slow to import, and a mistake in the manifest should not have to wait for it.
        from mucosa.ray_jobs.runtime.train.loop import TrainRun
        from mucosa.ray_jobs.runtime.train.trainer import fit, scaling_for

        keys = {*settings.model_fields, "classes", "mpp"} - {"description"}
        recipe = self.config.model_dump(include=keys)
        inputs = inputs_fingerprint([slide.entry for slide in slides])
        key = digest(code_digest(), recipe, inputs, self.earlier and self.earlier.identity)
        folder = self.cache.work / "training" / key
        numbers = itertools.count(1)

        def fit_stage(tasks: Mapping[str, TrainingTask]) -> None:
            train_run = TrainRun(tasks, folder / f"stage-{next(numbers)}", recipe["seed"])
            fit(train_run, scaling_for(self.cache.workers))

        return folder, fit_stage

    def finish(self, card: BaseModel, nets: Mapping[str, StoredNet], **evaluation: object) -> int:
        """Writes the bundle, the summary and the report, and returns the exit status."""
        write_bundle(self.output.folder, card, nets)
        model = self.model_class.load(self.output.folder)
        log_lines(*model.cautions)
        summary = {
            "model": model.about,
            "card": card,
            "problems": self.problems,
            "left_out": self.left_out,
            **evaluation,
        }
        self.output.finish(summary, specs=model.specs)
        return SOME_FAILED if self.problems else ALL_DONE


@contextlib.contextmanager
def open_training(
    config: CellTraining,
    entries: Sequence[ManifestEntry],
    tested_patients: Iterable[str],
    model_class: type[Model],
    label_set: LabelSet,
    results: Sequence[str],
) -> Iterator[CellTrainingJob[Model]]:
    """Opens `out=`, starts Ray and reads the labels. `results` names the files to be written."""
    earlier = _earlier_model(model_class, config, tested_patients)
    wanted, left_out = split_by_stain(entries)
    inputs = inputs_fingerprint(entries), earlier and earlier.identity
    with (
        open_output(config, results, inputs) as output,
        start_workers(output, wanted, need_ray=True) as workers,
    ):
        slides, problems = load_labels(wanted, config, label_set, workers)
        cache = SlideCache(workers, output.work, config.mpp)
        yield CellTrainingJob(
            config, model_class, earlier, output, cache, slides, problems, left_out
        )


def _earlier_model(
    model_class: type[Model], config: CellTraining, tested_patients: Iterable[str]
) -> Model | None:
    if not config.model:
        return None
    earlier = model_class.load(config.model)
    if seen := sorted(filter(earlier.card.trained_on.includes, tested_patients)):
        raise InputError(f"{config.model} was trained on {seen[0]}, who can no longer be held out")
    if earlier.source == str(to_path(config.out)):
        raise InputError("out= is the model to continue from; choose another folder")
    return earlier
