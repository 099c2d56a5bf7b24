"""`eoe tiles`, and reading alone, for the 224 px tiles of the tissue of a gigapixel slide."""

import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks.bench import Bench
from mucosa.libs.eoe.patches import lay_out
from mucosa.libs.eoe.settings import Strategy
from mucosa.libs.eoe.tiles import READ_SIDE_PX
from mucosa.libs.manifest import Entry


def main(bench: Bench) -> None:
    slide, rates = bench.slide(6, 5), {}
    strategy = Strategy(name="abutting", input_px=224, patch_px=224, stride=1)
    started = time.perf_counter()
    patches, _ = lay_out(strategy, Entry.alone("", slide).file(None))
    with ThreadPoolExecutor(2) as threads:
        parts = patches.parts(READ_SIDE_PX)
        count = sum(threads.map(lambda part: sum(1 for _ in part.pictures()), parts))
    rates["reading alone"] = count / (time.perf_counter() - started)
    keys = {"data": slide, "strategy": "patch_224", "strategy.stride": 1}
    timed = bench.job("eoe tiles", **keys)
    print(f"{count:,} tiles: {timed}")
    rates["written, on threads"] = count / timed.work_s
    rates["written, on Ray Data"] = count / bench.on_warm_ray("eoe tiles", **keys)["seconds"]
    peer = bench.peer("ratiopath", slide)
    for name, rate in rates.items():
        beside = f", {rate * peer[1] / peer[0]:.1f} times ratiopath" if peer else ""
        print(f"{name}: {rate:,.0f} tiles/s{beside}")
