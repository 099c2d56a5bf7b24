"""Times one search from a disk and from SeaweedFS, which shares the machine's cores."""

import os
import tempfile
from pathlib import Path
from unittest import mock

import s3fs

from benchmarks.bench import Bench
from mucosa.libs.hca.cascade import search_slide
from mucosa.libs.hca.model import load_model
from mucosa.libs.manifest import ManifestEntry
from mucosa.libs.slides.formats.tiff_tiles import TiffTiles
from tests.support.servers import BUCKET, Relay, object_store


def bytes_needed(slide: Path) -> int:
    """Returns the stored size of the tiles that a search decodes, counting each once."""
    with mock.patch.object(
        TiffTiles, "_stored", autospec=True, side_effect=TiffTiles._stored
    ) as spy:
        search_slide(ManifestEntry.alone("", slide).file(None), load_model())
    tiles = {
        (page.dataoffsets[n], page.databytecounts[n]) for (_, page, n), _ in spy.call_args_list
    }
    return sum(size for _, size in tiles)


def main(bench: Bench) -> None:
    """Prints both times, and how many more bytes were read than were needed."""
    slide = bench.slide(3, 3)
    url = f"s3://{BUCKET}/slide.tif"
    needed = bytes_needed(slide)
    with (
        tempfile.TemporaryDirectory(dir=bench.work) as folder,
        object_store(Path(folder)) as keys,
        mock.patch.dict(os.environ, keys),
    ):
        s3fs.S3FileSystem().put_file(str(slide), url)
        for compute in ("local", "ray"):
            disk, bucket = (
                bench.job("hca search", data=data, compute=compute) for data in (slide, url)
            )
            relay = Relay(keys["AWS_ENDPOINT_URL"])
            with mock.patch.dict(os.environ, AWS_ENDPOINT_URL=relay.url):
                bench.job("hca search", data=url, compute=compute)
            print(
                f"compute={compute}: {bucket.work_s:.1f} s against {disk.work_s:.1f} s from disk; "
                f"read {sum(relay.sent_sizes) / needed:.2f} times the {needed / 1e6:.0f} MB needed"
            )
