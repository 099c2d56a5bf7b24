"""Times `eos count` on the real EoE slide, and the search for the peak field on its own."""

import time

import numpy as np

from benchmarks.bench import Bench
from mucosa.libs.eos.counting import field_radius_um
from mucosa.libs.eos.peak_field import densest_circle


def main(bench: Bench) -> None:
    """Prints the command's time, and the peak field's for up to a million cells."""
    slide = bench.data / "esophagus/eoe.tif"
    timed = bench.job("eos count", data=slide)
    print(f"eoe.tif, peak {timed.summary['slides'][0]['peak_count']}: {timed}")
    if peer := bench.peer("wsinfer", slide):
        print(f"{peer.seconds / timed.work_s:.1f} times WSInfer")
    rng = np.random.default_rng(0)
    for cells in (100_000, 1_000_000):
        side_um = 1000 * (cells / 1000) ** 0.5
        even = rng.uniform(0, side_um, (cells, 2))
        nests = even[rng.integers(cells // 500, size=cells)] + rng.normal(0, 200, (cells, 2))
        for name, points in (("evenly spread", even), ("in nests", nests)):
            started = time.perf_counter()
            peak, _ = densest_circle(points, field_radius_um(0.3))
            print(f"{cells:,} cells {name}, peak {peak}: {time.perf_counter() - started:.2f} s")
