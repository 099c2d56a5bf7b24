"""Lists the slides in a folder, each once, however many files it is made of."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from mucosa.libs.errors import InputError
from mucosa.libs.slides.formats import SUFFIXES, companion_folder

# Marks a folder of pictures that a command made, which are no slides.
PICTURES_MARKER = ".mucosa-pictures"


def slides_in(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename} cannot be listed ({error.strerror})")

    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        if PICTURES_MARKER in names and Path(parent) != folder:
            folders.clear()
            continue
        files = [Path(parent, name) for name in sorted(names) if not name.startswith(".")]
        slides = [file for file in files if file.suffix.lower() in SUFFIXES]
        companions = {companion_folder(slide) for slide in slides}
        folders[:] = sorted(
            name for name in folders if Path(parent, name) not in companions and name[0] != "."
        )
        yield from {_series(slide): slide for slide in slides}.values()


def _series(slide: Path) -> str:
    """The files of a DICOM series are one slide, which any of them opens."""
    if slide.suffix.lower() == ".dcm":
        import pydicom

        # A broken file stands alone, and is reported when it is opened.
        with contextlib.suppress(Exception):
            return str(pydicom.dcmread(slide, stop_before_pixels=True).SeriesInstanceUID)
    return str(slide)
