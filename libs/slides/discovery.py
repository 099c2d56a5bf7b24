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
    """Yields the slides in a folder and its subfolders.

    A folder that cannot be listed is an error.
    """
    children: list[Location] = sorted(folder.iterdir(), key=str)
    visible = [path for path in children if not path.name.startswith(".")]
    subfolders = [path for path in visible if path.is_dir()]
    subfolder_set = set(subfolders)
    slides = [path for path in visible if path not in subfolder_set and _looks_like_slide(path)]
    yield from {_series(slide): slide for slide in slides}.values()
    companions = set(map(companion_folder, slides))
    for subfolder in subfolders:
        if subfolder not in companions and not (subfolder / PICTURES_MARKER).exists():
            yield from [subfolder] if is_slide_folder(subfolder) else slides_in(subfolder)


def _looks_like_slide(path: Location) -> bool:
    if path.suffix.lower() == ".zip":
        with contextlib.suppress(zipfile.BadZipFile), path.open("rb") as file:
            members = map(PurePosixPath, zipfile.ZipFile(file).namelist())
            return any(member.suffix.lower() in SUFFIXES for member in members)
    if path.suffix.lower() in ARCHIVES:
        return PurePosixPath(path.stem).suffix.lower() in SUFFIXES
    return path.name != "DICOMDIR" and suffix_of(path) in SUFFIXES


def _series(slide: Location) -> str:
    """Returns a key that the files of one slide share.

    The files of a DICOM series are one slide, which any of them opens.
    """
    if suffix_of(slide) == DICOM and isinstance(slide, Path):
        from mucosa.libs.slides.formats.dicom import series_of  # pydicom is slow to import.

        return series_of(slide)
    return str(slide)
