"""Runs `mucosa hca train`, which trains a ganglion model on labelled slides."""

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
from mucosa.libs.hca.training.train import train_model
from mucosa.libs.io.files import Location
from mucosa.libs.manifest import held_out_patients, read_manifest
from mucosa.libs.nets.spec import StoredNet
from mucosa.ray_jobs.runtime.command import execute
from mucosa.ray_jobs.runtime.console import log_lines
from mucosa.ray_jobs.steps.cell_training import CellTrainingJob, open_training
from mucosa.ray_jobs.steps.hca import search_labelled, search_slides

RESULTS = ("model.json", *net_files(SEGMENTER, PROPOSER, VERIFIER), "folds")


def run(config: HcaTrain) -> int:
    """Trains a ganglion model, tests it on held-out patients, and returns the exit status."""
    entries = read_manifest(config.data)
    held_out = held_out_patients(entries, config.hold_out)
    tested = {entry.patient for entry in entries} if config.leave_one_out else held_out
    with open_training(config, entries, tested, HcaModel, BOWEL, RESULTS) as job:
        patients = sorted({slide.entry.patient for slide in job.slides} - held_out)
        if config.leave_one_out and len(patients) < 2:
            raise InputError("leave_one_out=true needs at least two patients")
        final = job.output.work / "final"
        card, nets = _train(job, config, held_out, final)
        # Each patient is tested with a bundle that has not seen them.
        bundles = dict.fromkeys(sorted(held_out), final)
        if config.leave_one_out:
            for patient in patients:
                log_lines(f"Leaving out {patient}")
                bundles[patient] = fold_folder(job.output.folder, patient)
                _train(job, config, held_out | {patient}, bundles[patient])

        matches = []
        for patient, bundle in bundles.items():
            slides = [slide for slide in job.slides if slide.entry.patient == patient]
            matches += search_labelled(job.cache, slides, load_model(bundle), SearchSettings())
        likely = card.thresholds.likely
        evaluation = evaluate_searches({ALL_LEVELS: matches}, likely) if matches else None
        card = card.model_copy(update={"held_out": evaluation.overall if evaluation else []})
        return job.finish(card, nets, assessment=evaluation)


def _train(
    job: CellTrainingJob[HcaModel], config: HcaTrain, excluded: set[str], bundle: Location
) -> tuple[HcaCard, dict[str, StoredNet]]:
    """Trains a model without the excluded patients, and writes it to `bundle`."""
    slides = [slide for slide in job.slides if slide.entry.patient not in excluded]
    folder, fit = job.stages(slides, TrainSettings)

    def search(
        chosen: Sequence[LabelledSlide], source: Location, settings: SearchSettings
    ) -> list[Findings]:
        entries = [slide.entry for slide in chosen]
        searched = search_slides(job.cache, entries, load_model(source), settings)
        findings = [cached.load() for cached in searched]
        if failed := [found.survey.problems[0] for found in findings if not found.survey.read]:
            raise InputError(failed[0])
        return findings

    card, nets = train_model(slides, config, job.earlier, folder, fit, search)
    write_bundle(bundle, card, nets)
    return card, nets


if __name__ == "__main__":
    sys.exit(execute(HcaTrain, run, sys.argv[1:]))
