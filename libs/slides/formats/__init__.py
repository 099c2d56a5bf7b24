"""Chooses the reader for a slide file.

Each reader is imported when it is first needed, to keep start-up short.
"""

import re
from pathlib import Path

from mucosa.libs.errors import InputError, explain, is_storage_failure
from mucosa.libs.io.files import Location, digest, fingerprint
from mucosa.libs.slides.pyramid import MAX_TILE_PX, Pyramid

DICOM = ".dcm"
TIFF = {".tif", ".tiff", ".svs", ".btf", ".tf8"}
PHOTO = {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".webp"}
OPENSLIDE = {".ndpi", ".mrxs", ".scn", ".bif", ".vms", ".vmu", ".svslide", ".czi", DICOM}
# These are listed so that a folder's slides in these formats are reported, not overlooked.
UNREADABLE = {
    *(".isyntax", ".i2syntax", ".vsi", ".kfb", ".sdpc", ".avs", ".qptiff", ".tmap", ".mds"),
    *(".mdsx", ".ibl", ".nd2", ".lif", ".lsm", ".zvi", ".oir", ".oib", ".ims", ".zarr", ".jp2"),
    *(".j2k", ".jxl", ".jxr", ".heic", ".heif", ".avif", ".gif", ".dng", ".cr2", ".cr3", ".nef"),
}
SUFFIXES = TIFF | PHOTO | OPENSLIDE | UNREADABLE | {".dzi"}
ARCHIVES = {".zip", ".gz", ".bz2", ".xz", ".zst", ".7z", ".rar", ".tar"}
# People keep these files beside slides. They are not opened to see what they are.
SIDE_FILES = {".geojson", ".json", ".xml", ".ndpa", ".csv", ".txt", ".md", ".xlsx", ".pdf", ".rcc"}
SIGNATURES = {
    DICOM: re.compile(rb".{128}DICM", re.DOTALL),
    ".tif": re.compile(rb"II[*+]\0|MM\0[*+]"),
    ".jpg": re.compile(rb"\xff\xd8\xff"),
    ".png": re.compile(rb"\x89PNG"),
}


def suffix_of(path: Location) -> str:
    """Returns a file's suffix, or that of its content where the name does not say what it is."""
    suffix = path.suffix.lower()
    if suffix in SUFFIXES | SIDE_FILES or not path.is_file():
        return suffix
    with path.open("rb") as file:
        start = file.read(132)
    return next((kind for kind, signature in SIGNATURES.items() if signature.match(start)), suffix)


def is_slide_folder(folder: Location) -> bool:
    """Returns whether the folder holds the pieces of one slide, which are not slides themselves."""
    return folder.suffix.lower() == ".zarr" or _index_file_name(folder) is not None


def _index_file_name(folder: Location) -> str | None:
    """Returns the name of the file that would open a MIRAX or Deep Zoom slide's data folder."""
    if folder.name.endswith("_files") and any((folder / "0").glob("0_0.*")):
        return folder.name.removesuffix("_files") + ".dzi"
    return f"{folder.name}.mrxs" if (folder / "Slidedat.ini").exists() else None


def open_pyramid(path: Location) -> Pyramid:
    """Opens a slide with the reader for its format. Raises `InputError` if it cannot be read."""
    try:
        pyramid = _open_by_suffix(path)
    except InputError:
        raise
    except FileNotFoundError as error:
        raise InputError(f"{path} does not exist") from error
    except Exception as error:  # A parser may raise anything on a broken header.
        if is_storage_failure(error) and not isinstance(path, Path):
            raise InputError(explain(error, path.name)) from error
        raise InputError(f"{path.name} is damaged, truncated or no slide ({error})") from error
    if any(level.tile_width * level.tile_height > MAX_TILE_PX for level in pyramid.levels):
        raise InputError(
            f"{path.name} holds over {MAX_TILE_PX // 10**6} megapixels in one piece; "
            "save it as a tiled TIFF"
        )
    return pyramid


def _open_by_suffix(path: Location) -> Pyramid:
    suffix = suffix_of(path)
    if isinstance(path, Path) and path.is_dir() and suffix not in UNREADABLE:
        from mucosa.libs.slides.formats.dicom import file_of_slide_in

        if index := _index_file_name(path):
            raise InputError(f"{path.name} is a slide's data folder; {index} must lie beside it")
        return _open_by_suffix(file_of_slide_in(path))
    if path.stat().st_size == 0 and isinstance(path, Path) and path.is_file():
        raise InputError(f"{path.name} is an empty file; copy it again")
    folder = companion_folder(path)
    if isinstance(folder, Path) and not folder.is_dir():
        raise InputError(f"{path.name} lacks its folder {folder.name}/, which holds the pixels")
    if suffix in TIFF:
        from mucosa.libs.slides.formats.tiff import open_tiff

        return open_tiff(path)
    if suffix in PHOTO:
        from mucosa.libs.slides.formats.photo import open_photo

        return open_photo(path)
    if suffix in OPENSLIDE:
        from mucosa.libs.slides.formats.vendor import open_vendor_format

        return open_vendor_format(path)
    if suffix == ".dzi":
        from mucosa.libs.slides.formats.deepzoom import open_deepzoom

        return open_deepzoom(path)
    if suffix in ARCHIVES:
        raise InputError(f"{path.name} is an archive; unpack it")
    raise InputError(f"{path.name} is in a format that cannot be read; export it as a tiled TIFF")


def companion_folder(path: Location) -> Location | None:
    """Returns the folder that holds a Deep Zoom or MIRAX slide's pixels, or None for any other."""
    ending = {".dzi": "_files", ".mrxs": ""}.get(path.suffix.lower())
    return None if ending is None else path.with_name(path.stem + ending)


def files_of(path: Location) -> list[Location]:
    """Returns the slide's path and, on a local disk, the other files that may be part of it."""
    folder = companion_folder(path) or path
    if isinstance(folder, Path) and folder.is_dir():
        return [path, *sorted(folder.rglob("*"))]
    if isinstance(path, Path) and suffix_of(path) in {DICOM, ".vms", ".vmu"}:
        return [path, *sorted(file for file in path.parent.iterdir() if file.is_file())]
    return [path]


def slide_fingerprint(path: Location) -> str:
    """Returns a key that changes when any of `files_of(path)` does."""
    return digest(*map(fingerprint, files_of(path)))
