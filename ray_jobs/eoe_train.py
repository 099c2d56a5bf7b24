"""Runs `mucosa eoe train`, which trains a classifier and tests it on held-out patients."""

import sys

from mucosa.conf.schema import EoeTrain
from mucosa.libs.bundle import net_files, write_bundle
from mucosa.libs.eoe.cohort import classes_of, given_splits, splits_of
from mucosa.libs.eoe.evaluation import evaluate
from mucosa.libs.eoe.model import CLASSIFIER, Classifier
from mucosa.libs.eoe.pictures import patch_histograms
from mucosa.libs.eoe.settings import Vote
from mucosa.libs.errors import InputError
from mucosa.libs.io.files import link_or_copy, to_path
from mucosa.libs.manifest import read_manifest
from mucosa.ray_jobs.runtime.cache import SlideCache
from mucosa.ray_jobs.runtime.command import ALL_DONE, SOME_FAILED, execute
from mucosa.ray_jobs.runtime.console import log_lines
from mucosa.ray_jobs.runtime.inputs import inputs_fingerprint, split_by_stain
from mucosa.ray_jobs.runtime.output import open_output
from mucosa.ray_jobs.runtime.workers.start import start_workers
from mucosa.ray_jobs.steps.eoe_tiles import tile_grids

RESULTS = ("model.json", *net_files(CLASSIFIER), "tensorboard")


def run(config: EoeTrain) -> int:
    """Trains a classifier, writes its bundle and its report, and returns the exit status."""
    listed = read_manifest(config.data)
    entries, left_out = split_by_stain(listed)
    classes = classes_of(entries, config.positive)
    given_splits(entries, by_fold=False)  # This refuses a faulty split before any work is done.
    tiles = to_path(config.tiles) / "tiles" if config.tiles else None
    if tiles and not tiles.is_dir():
        raise InputError(f"tiles={config.tiles} is not the out= of `mucosa eoe tiles`")
    # torch is slow to import, and a mistake in the manifest should not have to wait for it.
    from mucosa.libs.nets.pytorch.export import export_net
    from mucosa.ray_jobs.steps.eoe_speedups import check_speedups
    from mucosa.ray_jobs.steps.eoe_training import ClassifierTrainer, Run

    with (
        open_output(config, RESULTS, inputs_fingerprint(entries)) as output,
        start_workers(output, entries, need_ray=not config.frozen) as workers,
    ):
        grids, problems = tile_grids(entries, config.strategy, config.mpp, workers)
        # Both classes must remain among the images that could be read.
        classes_of(list(grids), config.positive)
        sizes = {entry: patches.size for entry, patches in grids.items()}
        (split,) = splits_of(sizes, config, by_fold=False)
        cache = SlideCache(workers, output.work, config.mpp)
        trainer = ClassifierTrainer(cache, config, classes, config.strategy, grids, tiles)
        (trained,) = trainer.train([Run(split)])

        card = trained.card
        nets = {CLASSIFIER: export_net(trained.net, trained.net.spec)}
        evaluation = evaluate(trained.scored, config.strategy, Vote()) if split.test else None
        if evaluation:
            calibration = [grids[entry] for entry in split.train] if config.int8 else []
            card, nets = check_speedups(card, nets[CLASSIFIER], calibration, trained.scored, cache)
            for overrides, check in card.shortcuts.items():
                verdict = "allowed" if check.allowed else "refused"
                log_lines(f"{overrides} is {verdict}: {check.reason}")
            card = card.model_copy(update={"held_out": evaluation.by_image})
            log_lines(f"Accuracy on patients that it has not seen: {evaluation.by_image.accuracy}")
        write_bundle(output.folder, card, nets)
        for events in trained.logs.iterdir() if trained.logs else ():
            link_or_copy(events, output.folder / "tensorboard" / events.name)
        summary = {
            "model": Classifier.load(output.folder).about,
            "card": card,
            "trained_on": [entry.name for entry in split.train],
            "tested_on": [entry.name for entry in split.test],
            "evaluation": evaluation,
            "problems": problems + trainer.problems,
            "left_out": left_out,
        }
        chart = evaluation and patch_histograms({"held out": evaluation.histograms}, classes)
        output.finish(summary, histograms=chart, backbone=config.backbone)
    uncalled = evaluation.not_called if evaluation else []
    return SOME_FAILED if problems or trainer.problems or uncalled else ALL_DONE


if __name__ == "__main__":
    sys.exit(execute(EoeTrain, run, sys.argv[1:]))
