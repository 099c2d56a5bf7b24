"""Runs `mucosa eoe tiles`, which cuts images into a Parquet data set of patches."""

import sys
import time

from mucosa.conf.schema import EoeTiles
from mucosa.libs.io.files import link_or_copy
from mucosa.libs.manifest import read_manifest
from mucosa.ray_jobs.runtime.command import ALL_DONE, SOME_FAILED, execute
from mucosa.ray_jobs.runtime.console import log_lines
from mucosa.ray_jobs.runtime.inputs import inputs_fingerprint, split_by_stain
from mucosa.ray_jobs.runtime.output import open_output
from mucosa.ray_jobs.runtime.workers.start import start_workers
from mucosa.ray_jobs.steps.eoe_tiles import tile_grids, write_tiles


def run(config: EoeTiles) -> int:
    """Writes the tiles of every readable image, and returns the exit status."""
    entries = read_manifest(config.data)
    wanted, left_out = split_by_stain(entries)
    with (
        open_output(config, ("tiles",), inputs_fingerprint(entries)) as output,
        start_workers(output, wanted) as workers,
    ):
        started = time.perf_counter()
        grids, problems = tile_grids(wanted, config.strategy, config.mpp, workers)
        tiled, failures = write_tiles(grids, output.work / "tiles", workers)
        # The shards are published only now, so that no reader takes part of an image for all of it.
        folder = output.folder / "tiles"
        for shard in (path for image in tiled.values() for path in image.shards):
            link_or_copy(shard, folder / shard.name)
        counts = {entry.name: len(image.patches) for entry, image in tiled.items()}
        log_lines(f"{sum(counts.values()):,} tiles of {len(counts)} images are in {folder}")
        summary = {
            "strategy": config.strategy,
            "tiles": counts,
            "problems": problems + failures,
            "left_out": left_out,
            "workers": workers.about,
            "seconds": round(time.perf_counter() - started, 3),
        }
        output.finish(summary)
    return SOME_FAILED if problems or failures else ALL_DONE


if __name__ == "__main__":
    sys.exit(execute(EoeTiles, run, sys.argv[1:]))
