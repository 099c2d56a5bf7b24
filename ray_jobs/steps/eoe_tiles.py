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
from mucosa.libs.manifest import ManifestRow
from mucosa.ray_jobs.runtime.console import log_lines
from mucosa.ray_jobs.runtime.inputs import attempt
from mucosa.ray_jobs.runtime.workers.base import Workers, run_task

if TYPE_CHECKING:
    import ray.data

# A block costs Ray Data 12 ms, so photographs go several to a block.
BLOCKS_PER_WORKER, BLOCK_BYTES = 16, 8 << 20


@dataclass(frozen=True)
class Tiled:
    patches: Patches
    shards: list[Location]


def tile_grids(
    entries: Sequence[ManifestRow], strategy: Strategy, mpp: float | None, workers: Workers
) -> tuple[dict[ManifestRow, Patches], list[str]]:
    """The patches of each image that has any, and the problems of the others."""

    def lead(entry: ManifestRow) -> Patches | str:
        work = functools.partial(tile_grid, strategy)
        found = attempt(entry, lambda: workers.map(work, [entry.file(mpp)])[0][0])
        return found if len(found) else no_tissue_message(entry.name)

    results = dict(zip(entries, workers.for_each("Finding tissue", lead, entries), strict=True))
    problems = [each for each in results.values() if isinstance(each, str)]
    log_lines(*problems)
    return {entry: each for entry, each in results.items() if not isinstance(each, str)}, problems


def write_tiles(
    layouts: Mapping[ManifestRow, Patches],
    folder: Location,
    workers: Workers,
    earlier: Location | None = None,
) -> tuple[dict[ManifestRow, Tiled], list[str]]:
    """Shards already in `folder`, or in `earlier`, are not made again."""
    paths: dict[ManifestRow, list[Location]] = {entry: [] for entry in layouts}
    missing = []
    for entry, patches in layouts.items():
        for shard in (Shard(entry, part) for part in patches.parts(SHARD_SIDE_PX)):
            name = shard.name
            paths[entry].append(
                (earlier if earlier and (earlier / name).exists() else folder) / name
            )
            if not paths[entry][-1].exists():
                missing.append(shard)
    if missing:
        log_lines(f"Cutting {sum(len(shard.patches) for shard in missing):,} tiles")
    if workers.kind == "ray" and missing:
        _write_with_ray_data(missing, folder, workers.parallelism)
        missing = [shard for shard in missing if not (folder / shard.name).exists()]

    def lead(shard: Shard) -> str | None:
        write = functools.partial(Shard.write, folder=folder)
        return attempt(shard.entry, lambda: workers.map(write, [shard])[0])

    outcomes = workers.for_each("Cutting tiles", lead, missing)
    failed = {shard.entry: text for shard, text in zip(missing, outcomes, strict=True) if text}
    log_lines(*failed.values())
    tiled = {entry: Tiled(layouts[entry], paths[entry]) for entry in layouts if entry not in failed}
    return tiled, list(failed.values())


def tile_table(shards: Sequence[Location], trainers: int) -> "ray.data.Dataset":
    """Images and labels, streamed in another order on each pass."""
    import ray.data

    def read(batch: Any) -> Iterator[pa.Table]:
        files = (pa.BufferReader(to_path(each).read_bytes()) for each in batch["shard"])
        yield pa.concat_tables(parquet.ParquetFile(each).read(["image", "label"]) for each in files)

    _quiet_ray_data()
    # Sorted by their digests, which mixes the classes.
    rows = [{"shard": str(path)} for path in sorted(shards, key=lambda path: path.name)]
    blocks = 1 + sum(path.stat().st_size for path in shards) // BLOCK_BYTES
    listed = ray.data.from_items(rows, override_num_blocks=min(len(rows), blocks))
    # Reading only moves bytes. Any step that asked for a CPU, as those of `read_parquet` do, would
    # wait forever behind the trainers.
    return listed.randomize_block_order().map_batches(
        read, batch_size=None, num_cpus=0, compute=ray.data.TaskPoolStrategy(size=trainers)
    )


def _quiet_ray_data() -> None:
    import ray.data

    ray.data.DataContext.get_current().enable_progress_bars = False
    logging.getLogger("ray.data").setLevel(logging.ERROR)


def _write_with_ray_data(shards: list[Shard], folder: Location, width: int) -> None:
    """All that it can. What is left is then tried shard by shard, which finds the one at fault."""
    import ray.data

    def write(row: dict[str, Any]) -> dict[str, Any]:
        with contextlib.suppress(Exception):
            run_task(functools.partial(Shard.write, folder=folder), pickle.loads(row["shard"]))
        return {"tried": True}

    _quiet_ray_data()
    rows = [{"shard": pickle.dumps(shard)} for shard in shards]
    blocks = min(len(rows), max(BLOCKS_PER_WORKER * width, len(rows) // 16))
    listed = ray.data.from_items(rows, override_num_blocks=blocks)
    # By default, a file that crashes its worker would be tried forever, or else stop the rest.
    listed.context.max_errored_blocks = -1
    with warnings.catch_warnings(action="ignore"):  # deprecated, with nothing in its place
        writing = listed.map(write, max_retries=1)
    writing.materialize()
