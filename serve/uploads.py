"""Checks and holds the files that come with a request."""

import io
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from mucosa.libs.eoe.patches import MAX_PHOTOGRAPH_PX
from mucosa.libs.errors import InputError
from mucosa.libs.manifest import ManifestEntry
from mucosa.libs.slides import SlideFile
from mucosa.libs.slides.formats import PHOTO, SIGNATURES, TIFF, open_pyramid

# Readers choose a format by content, and some formats name other files to read. These formats are
# self-contained. Each key of `SIGNATURES` maps to the suffixes that such a file may have.
ACCEPTED = {".jpg": PHOTO, ".png": PHOTO, ".tif": TIFF | {".ndpi", ".scn", ".bif"}}
SIGNATURE_BYTES = 4


def safe_name(name: str) -> str:
    """Returns a client's file name without its folders or unsafe characters, and shortened."""
    return re.sub(r"[^\w .()+-]", "_", PureWindowsPath(name).name)[-60:].lstrip(". ") or "unnamed"


def require_picture(name: str, header: bytes) -> None:
    """Refuses a file unless its suffix and its first bytes agree on an accepted image format."""
    suffix = Path(name).suffix.lower()
    if not any(suffix in ACCEPTED[kind] and SIGNATURES[kind].match(header) for kind in ACCEPTED):
        raise InputError(f"{name} is no JPEG, PNG or TIFF-based slide, or is named as another kind")


@dataclass(frozen=True)
class Upload:
    """Holds an uploaded file in memory, so that it can be sent to a replica."""

    name: str
    content: bytes

    def open(self) -> io.BytesIO:
        """Returns the content as a binary file."""
        return io.BytesIO(self.content)

    @contextmanager
    def on_disk(self) -> Iterator[Path]:
        """Yields the path of a temporary copy of the file."""
        with tempfile.TemporaryDirectory(prefix="mucosa-") as folder:
            path = Path(folder, safe_name(self.name))
            path.write_bytes(self.content)
            yield path

    @contextmanager
    def as_slide(self, mpp: float | None) -> Iterator[SlideFile]:
        """Yields the photograph as a temporary slide file, with `mpp` as its fallback scale."""
        self.require_photograph()
        with self.on_disk() as path:
            yield ManifestEntry.alone(self.name, path).file(mpp)

    def require_photograph(self) -> None:
        """Refuses a file that is not an accepted image or is too large, from its header alone."""
        require_picture(self.name, self.content[:SIGNATURE_BYTES])
        with self.on_disk() as path:
            full = open_pyramid(path).levels[0]
        if full.width * full.height > MAX_PHOTOGRAPH_PX:
            limit = MAX_PHOTOGRAPH_PX // 10**6
            raise InputError(f"{self.name} has over {limit} megapixels; send it as a job")
