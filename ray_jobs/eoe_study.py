"""`mucosa eoe study`"""

import sys
from collections.abc import Sequence

import numpy as np

from mucosa.conf.schema import EoeStudy
from mucosa.libs.eoe.cohort import Split, classes_of, given_splits, splits_of
from mucosa.libs.eoe.evaluation import Evaluation, evaluate
from mucosa.libs.eoe.pictures import patch_histograms, roc_space
from mucosa.libs.eoe.settings import Strategy, Vote
from mucosa.libs.eoe.texture import BASELINES, TextureScorer, baseline_scores
from mucosa.libs.errors import InputError
from mucosa.libs.manifest import read_entries
from mucosa.libs.metrics import BinaryMetrics, binary_metrics
from mucosa.ray_jobs.runtime.command import ALL_DONE, SOME_FAILED, execute
from mucosa.ray_jobs.runtime.config import group_option
from mucosa.ray_jobs.runtime.console import log_lines
from mucosa.ray_jobs.runtime.inputs import by_stain, inputs_fingerprint
from mucosa.ray_jobs.runtime.output import open_output
from mucosa.ray_jobs.runtime.workers.start import start_workers
from mucosa.ray_jobs.steps.eoe_scoring import Reader
from mucosa.ray_jobs.steps.eoe_tiles import tile_grids


def run(config: EoeStudy) -> int:
    listed = read_entries(config.data)
    entries, left_out = by_stain(listed)
    classes = classes_of(entries, config.positive)
    given_splits(entries, by_fold=True)
    strategies = [Strategy(**group_option("strategy", name)) for name in config.strategies]
    # The paper's control is on its smallest patches.
    controlled = min(strategies, key=lambda each: each.patch_px or np.inf)
    # torch is slow to import, and a mistake in the manifest should not have to wait for it.
    from mucosa.ray_jobs.steps.eoe_training import ClassifierTrainer, Run

    with (
        open_output(config, (), inputs_fingerprint(entries)) as output,
        start_workers(output, entries, need_ray=not config.frozen) as workers,
    ):
        reader, layouts, problems = Reader(workers, output.work, config.mpp), {}, list[str]()
        # Every strategy gets the same images, so that their figures can be compared.
        for strategy in strategies:
            layouts[strategy], found = tile_grids(entries, strategy, config.mpp, workers)
            entries, problems = list(layouts[strategy]), problems + found
        classes_of(entries, config.positive)
        sizes = {entry: layouts[controlled][entry].size for entry in entries}
        splits = splits_of(sizes, config, by_fold=True)
        if not all(split.test for split in splits):
            raise InputError("no patient is left to test on; raise test_share=")

        evaluations: dict[tuple[str, bool], Evaluation] = {}
        for strategy in strategies:
            log_lines(f"Strategy {strategy.name}")
            kinds = [False, True] if strategy is controlled and config.control else [False]
            runs = [Run(split, random_labels) for random_labels in kinds for split in splits]
            school = ClassifierTrainer(reader, config, classes, strategy, layouts[strategy])
            trained = school.train(runs)
            problems += school.problems
            for kind in kinds:
                own = (
                    each
                    for run, each in zip(runs, trained, strict=True)
                    if run.random_labels == kind
                )
                pooled = [image for each in own for image in each.scored]
                evaluations[strategy.name, kind] = evaluate(pooled, strategy, Vote())
            log_lines(f"  accuracy {evaluations[strategy.name, False].by_image.accuracy}")

        results = {each.name: evaluations[each.name, False] for each in strategies}
        control = evaluations.get((controlled.name, True))
        baselines = _baselines(splits, classes[1], reader)
        problems += [reason for each in results.values() for reason in each.not_called]
        summary = {
            "classes": classes,
            "splits": {each.name: [entry.name for entry in each.test] for each in splits},
            "strategies": results,
            "baselines": baselines,
            "random_labels": control,
            "problems": list(dict.fromkeys(problems)),
            "left_out": left_out,
        }
        methods = {name: each.by_image for name, each in results.items()} | baselines
        histograms = {controlled.name: results[controlled.name].histograms}
        if control:
            histograms["random labels"] = control.histograms
        output.finish(
            summary,
            recipe=config,
            roc_space=roc_space(
                {name: (each.tpr.share, each.tnr.share) for name, each in methods.items()}
            ),
            histograms=patch_histograms(histograms, classes),
        )
    return SOME_FAILED if problems else ALL_DONE


def _baselines(splits: Sequence[Split], positive: str, reader: Reader) -> dict[str, BinaryMetrics]:
    entries = list(dict.fromkeys(each for split in splits for each in split.train + split.test))
    readings = (each.load() for each in reader.read(entries, TextureScorer()))
    features = {
        e: each.outputs[0] for e, each in zip(entries, readings, strict=True) if len(each.outputs)
    }
    parts = [
        [[entry for entry in part if entry in features] for part in (split.train, split.test)]
        for split in splits
    ]
    tested = [entry for _, test in parts for entry in test]
    truth = np.array([entry.label == positive for entry in tested])
    patients, figures = np.array([entry.patient for entry in tested]), {}
    for name in BASELINES:
        scores = np.concatenate(
            [
                baseline_scores(
                    name,
                    np.array([features[entry] for entry in train]),
                    np.array([entry.label == positive for entry in train]),
                    np.array([features[entry] for entry in test]),
                )
                for train, test in parts
                if test
            ]
        )
        figures[f"texture, {name}"] = binary_metrics(truth, scores >= 0, scores, patients)
    return figures


if __name__ == "__main__":
    sys.exit(execute(EoeStudy, run, sys.argv[1:]))
