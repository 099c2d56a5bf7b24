"""Reads what OpenSlide does not tell of a DICOM slide: its files, and its levels' true scales."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

import pydicom

from mucosa.libs.errors import InputError

ASSOCIATED_IMAGES = {"LABEL", "OVERVIEW"}


def series_of(path: Path) -> str:
    """Returns the UID of the file's series, or its path if it has none.

    A broken file is thus a series of its own, and is reported when it is opened.
    """
    return str(_read_header(path).get("SeriesInstanceUID", path))


def file_of_slide_in(folder: Path) -> Path:
    """Returns any file of the folder's one DICOM slide."""
    files = {}
    for path in sorted(folder.iterdir()):
        header = _read_header(path)
        if "SeriesInstanceUID" in header:
            files[header.SeriesInstanceUID] = path
    if len(files) != 1:
        raise InputError(
            f"{folder.name} is a folder with {len(files)} DICOM slides; name the slide's own file"
        )
    return files.popitem()[1]


def true_downsamples(path: Path, sizes: Sequence[tuple[int, int]]) -> list[float]:
    """Returns the downsample of each level of these sizes, from its own pixel spacing.

    OpenSlide goes by the sizes, which some scanners round up to whole tiles. The list is empty if
    any level states no spacing.
    """
    series = series_of(path)
    spacings = {}
    for header in map(_read_header, path.parent.iterdir()):
        with contextlib.suppress(AttributeError, IndexError):
            if header.SeriesInstanceUID == series and header.ImageType[2] not in ASSOCIATED_IMAGES:
                measures = header.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0]
                size = header.TotalPixelMatrixColumns, header.TotalPixelMatrixRows
                spacings[size] = float(measures.PixelSpacing[0])
    if not all(spacings.get(size) for size in sizes):
        return []
    return [spacings[size] / spacings[sizes[0]] for size in sizes]


def _read_header(path: Path) -> pydicom.Dataset:
    """Returns a DICOM file's header, or an empty one for any other file."""
    with contextlib.suppress(Exception):
        return pydicom.dcmread(path, stop_before_pixels=True)
    return pydicom.Dataset()
