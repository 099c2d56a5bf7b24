"""Runs `mucosa eoe study`, which repeats the paper's comparison of strategies on a cohort."""

import sys

from mucosa.conf.schema import EoeStudy
from mucosa.libs.eoe.cohort import classes_of, entries_of, given_splits, splits_of
from mucosa.libs.eoe.settings import Strategy
from mucosa.libs.eoe.study import (
    evaluate_baselines,
    evaluate_pooled,
    plot_against_control,
    plot_methods,
    smallest_patch_strategy,
)
from mucosa.libs.eoe.texture import TextureScorer
from mucosa.libs.errors import InputError
from mucosa.libs.manifest import read_manifest
from mucosa.ray_jobs.runtime.cache import SlideCache
from mucosa.ray_jobs.runtime.command import ALL_DONE, SOME_FAILED, execute
from mucosa.ray_jobs.runtime.config import group_option
from mucosa.ray_jobs.runtime.console import log_lines
from mucosa.ray_jobs.runtime.inputs import inputs_fingerprint, split_by_stain
from mucosa.ray_jobs.runtime.output import open_output
from mucosa.ray_jobs.runtime.workers.start import start_workers
from mucosa.ray_jobs.steps.eoe_scoring import score_images
from mucosa.ray_jobs.steps.eoe_tiles import tile_grids


def run(config: EoeStudy) -> int:
    """Trains and tests each strategy and baseline, reports them, and returns the exit status."""
    listed = read_manifest(config.data)
    entries, left_out = split_by_stain(listed)
    classes = classes_of(entries, config.positive)
    given_splits(entries, by_fold=True)  # This refuses a faulty split before any work is done.
    strategies = [Strategy(**group_option("strategy", name)) for name in config.strategies]
    control_strategy = smallest_patch_strategy(strategies)
    # torch is slow to import, and a mistake in the manifest should not have to wait for it.
    from mucosa.ray_jobs.steps.eoe_training import ClassifierTrainer, Run

    with (
        open_output(config, (), inputs_fingerprint(entries)) as output,
        start_workers(output, entries, need_ray=not config.frozen) as workers,
    ):
        cache = SlideCache(workers, output.work, config.mpp)
        grids = {}
        problems: list[str] = []
        # Every strategy gets the same images, so that their metrics can be compared.
        for strategy in strategies:
            grids[strategy], grid_problems = tile_grids(entries, strategy, config.mpp, workers)
            entries = list(grids[strategy])
            problems += grid_problems
        # Both classes must remain among the images that could be read.
        _, positive = classes_of(entries, config.positive)
        sizes = {entry: grids[control_strategy][entry].size for entry in entries}
        splits = splits_of(sizes, config, by_fold=True)
        if not all(split.test for split in splits):
            raise InputError("no patient is left to test on; raise test_share=")

        evaluations = {}
        control = None
        for strategy in strategies:
            log_lines(f"Strategy {strategy.name}")
            runs = [Run(split) for split in splits]
            if strategy is control_strategy and config.control:
                runs += [Run(split, random_labels=True) for split in splits]
            trainer = ClassifierTrainer(cache, config, classes, strategy, grids[strategy])
            scored = [trained.scored for trained in trainer.train(runs)]
            problems += trainer.problems
            evaluations[strategy.name] = evaluate_pooled(scored[: len(splits)], strategy)
            if control_scored := scored[len(splits) :]:
                control = evaluate_pooled(control_scored, strategy)
            log_lines(f"  accuracy {evaluations[strategy.name].by_image.accuracy}")

        entries = entries_of(splits)
        results = score_images(cache, entries, TextureScorer())
        textures = {
            entry: cached.load().outputs for entry, cached in zip(entries, results, strict=True)
        }
        baselines = evaluate_baselines(splits, textures, positive)
        for evaluation in evaluations.values():
            problems += evaluation.not_called
        summary = {
            "classes": classes,
            "splits": {split.name: [entry.name for entry in split.test] for split in splits},
            "strategies": evaluations,
            "baselines": baselines,
            "random_labels": control,
            "problems": list(dict.fromkeys(problems)),
            "left_out": left_out,
        }
        name = control_strategy.name
        output.finish(
            summary,
            recipe=config,
            roc_space=plot_methods(evaluations, baselines),
            histograms=plot_against_control(name, evaluations[name], control, classes),
        )
    return SOME_FAILED if problems else ALL_DONE


if __name__ == "__main__":
    sys.exit(execute(EoeStudy, run, sys.argv[1:]))
