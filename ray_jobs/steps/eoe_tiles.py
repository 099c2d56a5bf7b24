"""Cuts images into Parquet shards, through Ray Data where there is a cluster."""

import contextlib
import functools
import logging
import pickle
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pyarrow as pa
from pyarrow import parquet

from mucosa.libs.eoe.patches import Patches, tile_grid
from mucosa.libs.eoe.scoring import no_tissue_message
from mucosa.libs.eoe.settings import Strategy
from mucosa.libs.eoe.tiles import SHARD_SIDE_PX, Shard
from mucosa.libs.io.files import Location, to_path
from mucosa.libs.manifest import ManifestEntry
from mucosa.ray_jobs.runtime.console import log_lines
from mucosa.ray_jobs.runtime.inputs import attempt
from mucosa.ray_jobs.runtime.workers.base import Workers, run_task

if TYPE_CHECKING:
    import ray.data

# A block costs Ray Data 12 ms, so photographs go several to a block.
BLOCKS_PER_WORKER = 16
BLOCK_BYTES = 8 << 20


@dataclass(frozen=True)
class TiledImage:
    """Holds an image's patches, and the paths of the shards that contain them."""

    patches: Patches
    shards: list[Location]


def tile_grids(
    entries: Sequence[ManifestEntry], strategy: Strategy, mpp: float | None, workers: Workers
) -> tuple[dict[ManifestEntry, Patches], list[str]]:
    """Returns the patches of each image that has any, and the problems of the others."""

    def find_patches(entry: ManifestEntry) -> Patches | str:
        work = functools.partial(tile_grid, strategy)
        # An image that cannot be read gives its problem, as a string that is never empty.
        found = attempt(entry, lambda: workers.map(work, [entry.file(mpp)])[0][0])
        return found if len(found) else no_tissue_message(entry.name)

    outcomes = workers.for_each("Finding tissue", find_patches, entries)
    results = dict(zip(entries, outcomes, strict=True))
    grids = {entry: result for entry, result in results.items() if not isinstance(result, str)}
    problems = [result for result in results.values() if isinstance(result, str)]
    log_lines(*problems)
    return grids, problems


def write_tiles(
    grids: Mapping[ManifestEntry, Patches],
    folder: Location,
    workers: Workers,
    earlier: Location | None = None,
) -> tuple[dict[ManifestEntry, TiledImage], list[str]]:
    """Writes the images' shards, and returns the tiled images and the problems of the others.

    Shards already in `folder`, or in `earlier`, are not made again.
    """
    paths: dict[ManifestEntry, list[Location]] = {entry: [] for entry in grids}
    missing = []
    for entry, patches in grids.items():
        for shard in (Shard(entry, part) for part in patches.parts(SHARD_SIDE_PX)):
            name = shard.name
            path = earlier / name if earlier and (earlier / name).exists() else folder / name
            paths[entry].append(path)
            if not path.exists():
                missing.append(shard)
    if missing:
        log_lines(f"Cutting {sum(len(shard.patches) for shard in missing):,} tiles")
    if workers.kind == "ray" and missing:
        _write_with_ray_data(missing, folder, workers.parallelism)
        missing = [shard for shard in missing if not (folder / shard.name).exists()]

    def write_shard(shard: Shard) -> str | None:
        write = functools.partial(Shard.write, folder=folder)
        return attempt(shard.entry, lambda: workers.map(write, [shard])[0])

    outcomes = workers.for_each("Cutting tiles", write_shard, missing)
    failed = {shard.entry: text for shard, text in zip(missing, outcomes, strict=True) if text}
    log_lines(*failed.values())
    tiled = {
        entry: TiledImage(grids[entry], paths[entry]) for entry in grids if entry not in failed
    }
    return tiled, list(failed.values())


def tile_dataset(shards: Sequence[Location], trainers: int) -> "ray.data.Dataset":
    """Returns a data set of the shards' images and labels, in another order on each pass."""
    import ray.data

    def read(batch: Any) -> Iterator[pa.Table]:
        files = (pa.BufferReader(to_path(path).read_bytes()) for path in batch["shard"])
        yield pa.concat_tables(parquet.ParquetFile(file).read(["image", "label"]) for file in files)

    _quiet_ray_data()
    # The shards' names are digests, so sorting by them mixes the classes.
    rows = [{"shard": str(path)} for path in sorted(shards, key=lambda path: path.name)]
    blocks = 1 + sum(path.stat().st_size for path in shards) // BLOCK_BYTES
    dataset = ray.data.from_items(rows, override_num_blocks=min(len(rows), blocks))
    # Reading only moves bytes. Any step that asked for a CPU, as those of `read_parquet` do, would
    # wait forever behind the trainers.
    return dataset.randomize_block_order().map_batches(
        read, batch_size=None, num_cpus=0, compute=ray.data.TaskPoolStrategy(size=trainers)
    )


def _quiet_ray_data() -> None:
    import ray.data

    ray.data.DataContext.get_current().enable_progress_bars = False
    logging.getLogger("ray.data").setLevel(logging.ERROR)


def _write_with_ray_data(shards: list[Shard], folder: Location, parallelism: int) -> None:
    """Writes all the shards that it can, and ignores failures.

    The caller then tries the rest one by one, which finds the shard at fault.
    """
    import ray.data

    def write(row: dict[str, Any]) -> dict[str, Any]:
        with contextlib.suppress(Exception):
            run_task(functools.partial(Shard.write, folder=folder), pickle.loads(row["shard"]))
        return {"tried": True}

    _quiet_ray_data()
    rows = [{"shard": pickle.dumps(shard)} for shard in shards]
    blocks = min(len(rows), max(BLOCKS_PER_WORKER * parallelism, len(rows) // 16))
    dataset = ray.data.from_items(rows, override_num_blocks=blocks)
    # By default, a file that crashes its worker would be tried forever, or else stop the rest.
    dataset.context.max_errored_blocks = -1
    # `max_retries` is deprecated here, with nothing in its place.
    with warnings.catch_warnings(action="ignore"):
        writing = dataset.map(write, max_retries=1)
    writing.materialize()
