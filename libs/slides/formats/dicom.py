"""What OpenSlide does not say of a DICOM slide: its files, and the true scale of its levels."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

import pydicom

from mucosa.libs.errors import InputError

SIDE_PICTURES = {"LABEL", "OVERVIEW"}


def series_of(path: Path) -> str:
    """A broken file stands alone, and is reported when it is opened."""
    return str(_header(path).get("SeriesInstanceUID", path))


def file_of_slide_in(folder: Path) -> Path:
    """Returns any file of the folder's one DICOM slide."""
    files = {
        header.SeriesInstanceUID: path
        for path in sorted(folder.iterdir())
        if "SeriesInstanceUID" in (header := _header(path))
    }
    if len(files) != 1:
        raise InputError(
            f"{folder.name} is a folder with {len(files)} DICOM slides; name the slide's own file"
        )
    return files.popitem()[1]


def true_downsamples(path: Path, sizes: Sequence[tuple[int, int]]) -> list[float]:
    """Returns the scale of each level of these sizes, from its own pixel spacing.

    OpenSlide goes by the sizes, which some scanners round up to whole tiles.
    """
    series, spacings = series_of(path), {}
    for header in map(_header, path.parent.iterdir()):
        with contextlib.suppress(AttributeError, IndexError):
            if header.SeriesInstanceUID == series and header.ImageType[2] not in SIDE_PICTURES:
                measures = header.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0]
                size = header.TotalPixelMatrixColumns, header.TotalPixelMatrixRows
                spacings[size] = float(measures.PixelSpacing[0])
    if not all(spacings.get(size) for size in sizes):
        return []
    return [spacings[size] / spacings[sizes[0]] for size in sizes]


def _header(path: Path) -> pydicom.Dataset:
    """It is empty for what is no DICOM file."""
    with contextlib.suppress(Exception):
        return pydicom.dcmread(path, stop_before_pixels=True)
    return pydicom.Dataset()
