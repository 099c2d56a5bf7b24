"""Lists the slides in a folder, each once, however many files it is made of."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from mucosa.libs.files import PICTURES_MARKER, Location
from mucosa.libs.slides.formats import SUFFIXES, companion_folder


def slides_in(folder: Location) -> Iterator[Location]:
    """In depth. A folder that cannot be listed is an error."""
    inside: list[Location] = sorted(folder.iterdir(), key=str)
    visible = [each for each in inside if not each.name.startswith(".")]
    slides = [each for each in visible if each.suffix.lower() in SUFFIXES and not each.is_dir()]
    yield from {_series(slide): slide for slide in slides}.values()
    taken = {*slides, *map(companion_folder, slides)}
    for each in visible:
        if each not in taken and each.is_dir() and not (each / PICTURES_MARKER).exists():
            yield from slides_in(each)


def _series(slide: Location) -> str:
    """The files of a DICOM series are one slide, which any of them opens."""
    if slide.suffix.lower() == ".dcm" and isinstance(slide, Path):
        import pydicom

        # A broken file stands alone, and is reported when it is opened.
        with contextlib.suppress(Exception):
            return str(pydicom.dcmread(slide, stop_before_pixels=True).SeriesInstanceUID)
    return str(slide)
