"""`mucosa hca train`"""

import sys
from collections.abc import Sequence

from mucosa.conf.schema import HcaTrain
from mucosa.libs.bundle import net_files, write_bundle
from mucosa.libs.cells.labels import LabelledSlide
from mucosa.libs.cells.slide_scan import SEGMENTER
from mucosa.libs.errors import InputError
from mucosa.libs.hca.anatomy import BOWEL
from mucosa.libs.hca.card import HcaCard
from mucosa.libs.hca.evaluation.summary import ALL_LEVELS, evaluate_searches
from mucosa.libs.hca.findings import Findings
from mucosa.libs.hca.model import PROPOSER, VERIFIER, HcaModel, fold_folder, load_model
from mucosa.libs.hca.settings import SearchSettings, TrainSettings
from mucosa.libs.hca.training import train_model
from mucosa.libs.io.files import Location
from mucosa.libs.manifest import held_out_patients, read_entries
from mucosa.libs.nets.spec import StoredNet
from mucosa.ray_jobs.runtime.command import ALL_DONE, SOME_FAILED, execute
from mucosa.ray_jobs.runtime.console import log_lines
from mucosa.ray_jobs.runtime.inputs import by_stain, inputs_fingerprint
from mucosa.ray_jobs.runtime.output import open_output
from mucosa.ray_jobs.runtime.workers.start import start_workers
from mucosa.ray_jobs.steps.cell_labels import load_labels
from mucosa.ray_jobs.steps.cell_training import earlier_model, stages
from mucosa.ray_jobs.steps.hca import Searcher

RESULTS = ("model.json", *net_files(SEGMENTER, PROPOSER, VERIFIER), "folds")


def run(config: HcaTrain) -> int:
    entries = read_entries(config.data)
    held_out = held_out_patients(entries, config.hold_out)
    tested = {entry.patient for entry in entries} if config.leave_one_out else held_out
    earlier = earlier_model(HcaModel, config, tested)
    wanted, left_out = by_stain(entries)
    with (
        open_output(
            config, RESULTS, (inputs_fingerprint(entries), earlier and earlier.identity)
        ) as output,
        start_workers(output, wanted, need_ray=True) as workers,
    ):
        slides, problems = load_labels(wanted, config, BOWEL, workers)
        searcher = Searcher(workers, output.work, config.mpp)
        patients = sorted({slide.entry.patient for slide in slides} - held_out)
        if config.leave_one_out and len(patients) < 2:
            raise InputError("leave_one_out=true needs at least two patients")

        def train_without(
            excluded: set[str], bundle: Location
        ) -> tuple[HcaCard, dict[str, StoredNet]]:
            chosen = [slide for slide in slides if slide.entry.patient not in excluded]
            card, nets = _train(chosen, config, earlier, searcher)
            write_bundle(bundle, card, nets)
            return card, nets

        final = output.work / "final"
        card, nets = train_without(held_out, final)
        judges = dict.fromkeys(sorted(held_out), final)
        for patient in patients if config.leave_one_out else ():
            log_lines(f"Leaving out {patient}")
            judges[patient] = fold_folder(output.folder, patient)
            train_without(held_out | {patient}, judges[patient])

        verdicts = [
            verdict
            for patient, bundle in judges.items()
            for verdict in searcher.match_candidates(
                [slide for slide in slides if slide.entry.patient == patient],
                load_model(bundle, workers.device),
                SearchSettings(),
            )
        ]
        assessment = (
            evaluate_searches({ALL_LEVELS: verdicts}, card.thresholds.likely) if verdicts else None
        )
        card = card.model_copy(update={"held_out": assessment.overall if assessment else []})
        write_bundle(output.folder, card, nets)
        model = load_model(output.folder)
        log_lines(*model.cautions)
        summary = {
            "model": model.about,
            "card": card,
            "problems": problems,
            "left_out": left_out,
            "assessment": assessment,
        }
        output.finish(summary, specs=model.specs)
    return SOME_FAILED if problems else ALL_DONE


def _train(
    slides: Sequence[LabelledSlide], config: HcaTrain, earlier: HcaModel | None, searcher: Searcher
) -> tuple[HcaCard, dict[str, StoredNet]]:
    folder, fit = stages(slides, config, TrainSettings, earlier, searcher)

    def search(
        chosen: Sequence[LabelledSlide], bundle: Location, settings: SearchSettings
    ) -> list[Findings]:
        model = load_model(bundle, searcher.workers.device)
        found = [
            each.load()
            for each in searcher.search([each.entry for each in chosen], model, settings)
        ]
        if failed := [each.survey.problems[0] for each in found if not each.survey.read]:
            raise InputError(failed[0])
        return found

    return train_model(slides, config, earlier, folder, fit, search)


if __name__ == "__main__":
    sys.exit(execute(HcaTrain, run, sys.argv[1:]))
