"""Times `hca search` with its defaults, on two whole slides of biopsies and one of a polyp."""

import statistics

from benchmarks.bench import Bench

SPECIMENS = "melanosiscoli", "BS5", "BS11"
RUNS = 3


def main(bench: Bench) -> None:
    """Prints each slide's median run, and its speed against WSInfer."""
    for slide in map(bench.corpus_slide, SPECIMENS):
        runs = [bench.job("hca search", data=slide) for _ in range(RUNS)]
        work_s = statistics.median_low(run.work_s for run in runs)
        timed = next(run for run in runs if run.work_s == work_s)
        (specimen,) = timed.summary["specimens"]
        tissue_mm2 = specimen["funnel"]["in_tissue"] * 0.5**2 / 1e6
        print(
            f"{slide.name}, {tissue_mm2:.0f} mm², {specimen['searched_mm2']:.0f} searched: {timed}"
        )
        if peer := bench.peer("wsinfer", slide):
            print(f"{peer.seconds / work_s:.1f} times WSInfer")
