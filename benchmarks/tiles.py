"""Times `eoe tiles`, and reading alone, for the 224 px tiles of a gigapixel slide."""

from functools import partial

from benchmarks.bench import Bench
from benchmarks.ceiling import beside_its_ceiling
from benchmarks.formats import read_tiles


def main(bench: Bench) -> None:
    """Prints the tiles per second of each, and the speed against ratiopath."""
    slide = bench.slide(6, 5)
    count = read_tiles(slide)
    took, figures = beside_its_ceiling(partial(read_tiles, slide))
    print(f"Reading alone: {figures}")
    rates = {"reading alone": count / took}
    keys = {"data": slide, "strategy": "patch_224", "strategy.stride": 1}
    timed = bench.job("eoe tiles", **keys)
    print(f"{count:,} tiles: {timed}")
    rates["written, on threads"] = count / timed.work_s
    rates["written, on Ray Data"] = count / bench.on_warm_ray("eoe tiles", **keys)["seconds"]
    peer = bench.peer("ratiopath", slide)
    for name, rate in rates.items():
        beside = f", {rate * peer.seconds / peer.patches:.1f} times ratiopath" if peer else ""
        print(f"{name}: {rate:,.0f} tiles/s{beside}")
