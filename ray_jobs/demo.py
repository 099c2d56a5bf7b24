"""`mucosa demo`"""

import sys

from mucosa.conf.schema import Demo, HcaEvaluate, HcaSearch, HcaTrain, SlidesInspect
from mucosa.libs.hca.simulation import write_cohort
from mucosa.ray_jobs import hca_evaluate, hca_search, hca_train, slides_inspect
from mucosa.ray_jobs.runtime.cluster import ray_cluster
from mucosa.ray_jobs.runtime.command import execute
from mucosa.ray_jobs.runtime.config import load_config
from mucosa.ray_jobs.runtime.console import say
from mucosa.ray_jobs.runtime.output import open_output

# Small nets from random weights: cartoons need no more, and nothing is downloaded.
QUICK_TRAINING = [
    "description=simulated cartoons, which are no evidence of accuracy",
    "verifier.backbone=mobilenetv4_conv_small",
    *(
        f"{net}.{setting}"
        for net in ("segmenter", "proposer", "verifier")
        for setting in (
            "weights=none",
            "steps=240",
            "rounds=2",
            "crop_px=64",
            "learning_rate=0.005",
        )
    ),
    "segmenter.crop_px=128",
    "segmenter.batch_size=12",
]


def run(config: Demo) -> int:
    with open_output(config, (), None) as output, ray_cluster(config.compute.cpus):
        say("Simulating four patients")
        data = f"data={write_cohort(output.folder / f'cohort-{config.seed}', config.seed)}"
        model = f"model={output.folder / 'train'}"
        shared = [
            data,
            *(f"compute.{key}={value}" for key, value in config.compute if value is not None),
        ]

        def keys(step: str, *more: str) -> list[str]:
            say(f"\n== {step}")
            return [*shared, f"out={output.folder / step}", *more]

        statuses = {
            "inspect": slides_inspect.run(load_config(SlidesInspect, keys("inspect"))),
            "train": hca_train.run(
                load_config(HcaTrain, keys("train", f"seed={config.seed}", *QUICK_TRAINING))
            ),
            "search": hca_search.run(load_config(HcaSearch, keys("search", model))),
            "evaluate": hca_evaluate.run(load_config(HcaEvaluate, keys("evaluate", model))),
        }
        say("\nDone. This page links the four reports.")
        output.finish({"simulated": True, "exit_statuses": statuses})
    return max(statuses.values())


if __name__ == "__main__":
    sys.exit(execute(Demo, run, sys.argv[1:]))
