"""Writes patches as Parquet shards, with a JPEG in each row."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import simplejpeg
from pyarrow import parquet

from mucosa.libs.eoe.patches import Patches
from mucosa.libs.io.files import Location, atomic_path, digest
from mucosa.libs.manifest import ManifestEntry
from mucosa.libs.version import code_digest

FORMAT_VERSION = 1
SHARD_SIDE_PX = 3584
# A larger region would need a fresh allocation each time, which costs as much as filling it.
READ_SIDE_PX = SHARD_SIDE_PX // 2
# The colour is not subsampled, since eosinophil granules need it at full resolution.
JPEG_QUALITY = 95


@dataclass(frozen=True)
class Shard:
    """Holds the patches of one image that go into one Parquet file."""

    entry: ManifestEntry
    patches: Patches

    @property
    def name(self) -> str:
        """Returns the file's name, which is a digest of everything that decides its content."""
        entry = self.entry
        patches = self.patches
        layout = patches.file, patches.scaled_size, patches.side_px, patches.corners.tobytes()
        return f"{digest(code_digest(), entry.name, entry.patient, entry.label, *layout)}.parquet"

    def write(self, folder: Location) -> None:
        """Reads the patches, and writes the file into `folder` atomically."""
        entry = self.entry
        count = len(self.patches)
        parts = self.patches.parts(READ_SIDE_PX)
        boxes = np.vstack([part.boxes for part in parts])
        images = [
            simplejpeg.encode_jpeg(np.ascontiguousarray(pixels), JPEG_QUALITY, fastdct=False)
            for part in parts
            for pixels in part.pictures()
        ]
        texts = {"path": entry.name, "patient": entry.patient, "label": entry.label}
        table = pa.table(
            {
                **{column: [text] * count for column, text in texts.items()},
                **dict(zip(("x", "y", "width", "height"), boxes.T, strict=True)),
                "image": images,
            },
            metadata={"format_version": str(FORMAT_VERSION)},
        )
        with atomic_path(folder / self.name) as scratch:
            parquet.write_table(
                table, scratch, compression="none", use_dictionary=False, write_statistics=False
            )
