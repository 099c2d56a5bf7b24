"""`mucosa eoe train`"""

import itertools
import sys
from collections.abc import Mapping, Sequence

import numpy as np

from mucosa.conf.schema import EoeTrain
from mucosa.libs.bundle import net_files, write_bundle
from mucosa.libs.eoe.cohort import Split, classes_of, given_splits, splits_of
from mucosa.libs.eoe.evaluation import evaluate
from mucosa.libs.eoe.model import CLASSIFIER, INT8, Card, Classifier
from mucosa.libs.eoe.patches import Patches
from mucosa.libs.eoe.pictures import patch_histograms
from mucosa.libs.eoe.scored import Scored
from mucosa.libs.eoe.settings import Vote
from mucosa.libs.eoe.voting import call
from mucosa.libs.errors import InputError, explain
from mucosa.libs.files import link_or_copy, locate
from mucosa.libs.manifest import Entry, read_entries
from mucosa.libs.nets.spec import PictureSpec, StoredNet
from mucosa.ray_jobs.runtime.classifying import Reader
from mucosa.ray_jobs.runtime.command import ALL_DONE, SOME_FAILED, execute
from mucosa.ray_jobs.runtime.console import say
from mucosa.ray_jobs.runtime.inputs import by_stain, state_of
from mucosa.ray_jobs.runtime.output import open_output
from mucosa.ray_jobs.runtime.start import start_workers
from mucosa.ray_jobs.runtime.tiling import lay_out_all

RESULTS = ("model.json", *net_files(CLASSIFIER), "tensorboard")
CALIBRATION_PX = 64 * 224**2
Nets = dict[str, StoredNet[PictureSpec]]


def run(config: EoeTrain) -> int:
    listed = read_entries(config.data)
    entries, left_out = by_stain(listed)
    classes = classes_of(entries, config.positive)
    given_splits(entries, by_fold=False)
    tiles = locate(config.tiles) / "tiles" if config.tiles else None
    if tiles and not tiles.is_dir():
        raise InputError(f"tiles={config.tiles} is not the out= of `mucosa eoe tiles`")
    # torch is slow to import, and a mistake in the manifest should not have to wait for it.
    from mucosa.libs.nets.export import store
    from mucosa.ray_jobs.runtime.classifier_runs import Run, School

    with (
        open_output(config, RESULTS, state_of(entries)) as output,
        start_workers(output, entries, need_ray=not config.frozen) as workers,
    ):
        layouts, problems = lay_out_all(entries, config.strategy, config.mpp, workers)
        classes_of(list(layouts), config.positive)
        sizes = {entry: patches.size for entry, patches in layouts.items()}
        (split,) = splits_of(sizes, config, by_fold=False)
        reader = Reader(workers, output.work, config.mpp)
        school = School(reader, config, classes, config.strategy, layouts, tiles)
        (trained,) = school.train([Run(split)])

        card, nets = trained.card, {CLASSIFIER: store(trained.net, trained.net.spec)}
        evaluation = evaluate(trained.scored, config.strategy, Vote()) if split.test else None
        if evaluation and config.int8:
            nets, verdict = _with_int8(card, nets, layouts, split, trained.scored, reader)
            card = card.model_copy(update={"int8": verdict})
            say(f"precision=int8 is {'allowed' if INT8 in nets else 'refused'}: {verdict}")
        if evaluation:
            card = card.model_copy(update={"held_out": evaluation.by_image})
            say(f"Accuracy on patients that it has not seen: {evaluation.by_image.accuracy}")
        write_bundle(output.folder, card, nets)
        for events in trained.logs.iterdir() if trained.logs else ():
            link_or_copy(events, output.folder / "tensorboard" / events.name)
        summary = {
            "model": Classifier.load(output.folder).about,
            "card": card,
            "trained_on": [entry.name for entry in split.train],
            "tested_on": [entry.name for entry in split.test],
            "evaluation": evaluation,
            "problems": problems + school.problems,
            "left_out": left_out,
        }
        chart = evaluation and patch_histograms({"held out": evaluation.histograms}, classes)
        output.finish(summary, histograms=chart, backbone=config.backbone)
    uncalled = evaluation.not_called if evaluation else []
    return SOME_FAILED if problems or school.problems or uncalled else ALL_DONE


def _with_int8(
    card: Card,
    nets: Nets,
    layouts: Mapping[Entry, Patches],
    split: Split,
    scored: Sequence[Scored],
    reader: Reader,
) -> tuple[Nets, str]:
    """Adds an 8-bit net if it calls every held-out image as the full one does, and says why."""
    from mucosa.libs.nets.quantize import quantize

    rng, side_px = np.random.default_rng(0), card.strategy.input_px
    images = itertools.cycle(rng.permutation(len(split.train)))
    chosen = (
        layouts[split.train[next(images)]] for _ in range(max(4, CALIBRATION_PX // side_px**2))
    )
    try:
        pictures = (next(each.only(int(rng.integers(len(each)))).pictures()) for each in chosen)
        both = nets | {INT8: quantize(nets[CLASSIFIER], pictures)}
    except Exception as error:  # some backbones cannot be quantized, and are good as they are
        return nets, explain(error, "making an 8-bit net")
    write_bundle(folder := reader.work / "models" / INT8, card, both)
    readings = reader.read(split.test, Classifier.load(folder).examiner("int8"))
    changed = sum(
        call(full.reading, Vote()) != call(small.load(), Vote())
        for full, small in zip(scored, readings, strict=True)
    )
    return nets if changed else both, f"it changes {changed} of {len(scored)} held-out calls"


if __name__ == "__main__":
    sys.exit(execute(EoeTrain, run, sys.argv[1:]))
