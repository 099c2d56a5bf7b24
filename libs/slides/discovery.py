"""Lists the slides in a folder, each once, however many files it is made of.

Whatever looks like a slide is listed, so that one that cannot be read is reported.
"""

import contextlib
import zipfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from mucosa.libs.io.files import PICTURES_MARKER, Location
from mucosa.libs.slides.formats import (
    ARCHIVES,
    DICOM,
    SUFFIXES,
    companion_folder,
    is_slide_folder,
    suffix_of,
)


def slides_in(folder: Location) -> Iterator[Location]:
    """Searches in depth. A folder that cannot be listed is an error."""
    inside: list[Location] = sorted(folder.iterdir(), key=str)
    visible = [each for each in inside if not each.name.startswith(".")]
    folders = [each for each in visible if each.is_dir()]
    nested = set(folders)
    slides = [each for each in visible if each not in nested and _looks_like_slide(each)]
    yield from {_series(slide): slide for slide in slides}.values()
    taken = set(map(companion_folder, slides))
    for each in folders:
        if each not in taken and not (each / PICTURES_MARKER).exists():
            yield from [each] if is_slide_folder(each) else slides_in(each)


def _looks_like_slide(path: Location) -> bool:
    if path.suffix.lower() == ".zip":
        with contextlib.suppress(zipfile.BadZipFile), path.open("rb") as file:
            members = map(PurePosixPath, zipfile.ZipFile(file).namelist())
            return any(each.suffix.lower() in SUFFIXES for each in members)
    if path.suffix.lower() in ARCHIVES:
        return PurePosixPath(path.stem).suffix.lower() in SUFFIXES
    return path.name != "DICOMDIR" and suffix_of(path) in SUFFIXES


def _series(slide: Location) -> str:
    """The files of a DICOM series are one slide, which any of them opens."""
    if suffix_of(slide) == DICOM and isinstance(slide, Path):
        from mucosa.libs.slides.formats.dicom import series_of  # pydicom is slow to import

        return series_of(slide)
    return str(slide)
