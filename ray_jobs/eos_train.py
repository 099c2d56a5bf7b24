"""Runs `mucosa eos train`, which trains an eosinophil model on annotated slides."""

import sys
from collections.abc import Sequence

from mucosa.conf.schema import EosTrain
from mucosa.libs.bundle import net_files, write_bundle
from mucosa.libs.cells.labels import LabelledSlide
from mucosa.libs.cells.slide_scan import SEGMENTER
from mucosa.libs.eos.anatomy import ESOPHAGUS
from mucosa.libs.eos.detection import Detections
from mucosa.libs.eos.evaluation import evaluate
from mucosa.libs.eos.model import DETECTOR, EosModel
from mucosa.libs.eos.settings import MATCH_UM, TrainSettings
from mucosa.libs.eos.training import train_model
from mucosa.libs.errors import InputError
from mucosa.libs.io.files import Location
from mucosa.libs.manifest import held_out_patients, read_manifest
from mucosa.ray_jobs.runtime.command import execute
from mucosa.ray_jobs.steps.cell_training import open_training
from mucosa.ray_jobs.steps.eos import detect_labelled

RESULTS = ("model.json", *net_files(SEGMENTER, DETECTOR))


def run(config: EosTrain) -> int:
    """Trains an eosinophil model, tests it on held-out patients, and returns the exit status."""
    entries = read_manifest(config.data)
    held_out = held_out_patients(entries, config.hold_out)
    with open_training(config, entries, held_out, EosModel, ESOPHAGUS, RESULTS) as job:

        def detect(chosen: Sequence[LabelledSlide], bundle: Location) -> list[Detections]:
            pairs = detect_labelled(job.cache, chosen, EosModel.load(bundle))
            for _, detections in pairs:
                if not detections.coverage.read:
                    raise InputError(detections.coverage.problems[0])
            return [detections for _, detections in pairs]

        training = [slide for slide in job.slides if slide.entry.patient not in held_out]
        folder, fit = job.stages(training, TrainSettings)
        card, nets = train_model(training, config, job.earlier, folder, fit, detect)
        write_bundle(folder / "final", card, nets)

        tested = [slide for slide in job.slides if slide.entry.patient in held_out]
        pairs = detect_labelled(job.cache, tested, EosModel.load(folder / "final"))
        evaluation = evaluate(pairs, config, MATCH_UM) if pairs else None
        card = card.model_copy(update={"held_out": evaluation and evaluation.overall})
        return job.finish(card, nets, evaluation=evaluation, match_um=MATCH_UM)


if __name__ == "__main__":
    sys.exit(execute(EosTrain, run, sys.argv[1:]))
