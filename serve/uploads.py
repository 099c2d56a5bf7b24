"""Files that come with a request."""

import io
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from mucosa.libs.eoe.patches import LARGEST_PHOTOGRAPH_PX
from mucosa.libs.errors import InputError
from mucosa.libs.manifest import ManifestRow
from mucosa.libs.slides import SlideFile
from mucosa.libs.slides.formats import PHOTO, SIGNATURES, TIFF, open_pyramid

# Readers go by content, and some formats name other files to read. These hold all that they show.
# Each kind of signature has the suffixes that may carry it.
ACCEPTED = {".jpg": PHOTO, ".png": PHOTO, ".tif": TIFF | {".ndpi", ".scn", ".bif"}}
SIGNATURE_BYTES = 4


def safe_name(name: str) -> str:
    return re.sub(r"[^\w .()+-]", "_", PureWindowsPath(name).name)[-60:].lstrip(". ") or "unnamed"


def require_picture(name: str, start: bytes) -> None:
    suffix = Path(name).suffix.lower()
    if not any(suffix in ACCEPTED[kind] and SIGNATURES[kind].match(start) for kind in ACCEPTED):
        raise InputError(f"{name} is no JPEG, PNG or TIFF-based slide, or is named as another kind")


@dataclass(frozen=True)
class Upload:
    name: str
    content: bytes

    def open(self) -> io.BytesIO:
        return io.BytesIO(self.content)

    @contextmanager
    def on_disk(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(prefix="mucosa-") as folder:
            (path := Path(folder, safe_name(self.name))).write_bytes(self.content)
            yield path

    @contextmanager
    def as_slide(self, mpp: float | None) -> Iterator[SlideFile]:
        self.require_photograph()
        with self.on_disk() as path:
            yield ManifestRow.alone(self.name, path).file(mpp)

    def require_photograph(self) -> None:
        """From its header alone."""
        require_picture(self.name, self.content[:SIGNATURE_BYTES])
        with self.on_disk() as path:
            full = open_pyramid(path).levels[0]
        if full.width * full.height > LARGEST_PHOTOGRAPH_PX:
            limit = LARGEST_PHOTOGRAPH_PX // 10**6
            raise InputError(f"{self.name} has over {limit} megapixels; send it as a job")
