"""`mucosa eos train`"""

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
from mucosa.libs.manifest import held_out_patients, read_entries
from mucosa.ray_jobs.runtime.command import ALL_DONE, SOME_FAILED, execute
from mucosa.ray_jobs.runtime.console import log_lines
from mucosa.ray_jobs.runtime.inputs import by_stain, inputs_fingerprint
from mucosa.ray_jobs.runtime.output import open_output
from mucosa.ray_jobs.runtime.workers.start import start_workers
from mucosa.ray_jobs.steps.cell_labels import load_labels
from mucosa.ray_jobs.steps.cell_training import earlier_model, stages
from mucosa.ray_jobs.steps.eos import Detector

RESULTS = ("model.json", *net_files(SEGMENTER, DETECTOR))


def run(config: EosTrain) -> int:
    entries = read_entries(config.data)
    held_out = held_out_patients(entries, config.hold_out)
    wanted, left_out = by_stain(entries)
    earlier = earlier_model(EosModel, config, held_out)
    with (
        open_output(
            config, RESULTS, (inputs_fingerprint(entries), earlier and earlier.identity)
        ) as output,
        start_workers(output, wanted, need_ray=True) as workers,
    ):
        slides, problems = load_labels(wanted, config, ESOPHAGUS, workers)
        detector = Detector(workers, output.work, config.mpp)

        def detect(chosen: Sequence[LabelledSlide], bundle: Location) -> list[Detections]:
            found = [each for _, each in detector.beside_labels(chosen, EosModel.load(bundle))]
            if failed := [each.coverage.problems[0] for each in found if not each.coverage.read]:
                raise InputError(failed[0])
            return found

        training = [slide for slide in slides if slide.entry.patient not in held_out]
        folder, fit = stages(training, config, TrainSettings, earlier, detector)
        card, nets = train_model(training, config, earlier, folder, fit, detect)
        write_bundle(folder / "final", card, nets)
        tested = [slide for slide in slides if slide.entry.patient in held_out]
        pairs = detector.beside_labels(tested, EosModel.load(folder / "final"))
        evaluation = evaluate(pairs, config, MATCH_UM) if pairs else None
        card = card.model_copy(update={"held_out": evaluation and evaluation.overall})
        write_bundle(output.folder, card, nets)
        model = EosModel.load(output.folder)
        log_lines(*model.cautions)
        summary = {
            "model": model.about,
            "card": card,
            "evaluation": evaluation,
            "match_um": MATCH_UM,
            "problems": problems,
            "left_out": left_out,
        }
        output.finish(summary)
    return SOME_FAILED if problems else ALL_DONE


if __name__ == "__main__":
    sys.exit(execute(EosTrain, run, sys.argv[1:]))
