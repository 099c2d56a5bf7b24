"""Chooses the reader for a file. Each is imported when first needed: start-up time counts."""

from pathlib import Path

from mucosa.libs.errors import InputError, explain, is_storage_failure
from mucosa.libs.files import Location, digest, fingerprint
from mucosa.libs.slides.pyramid import LARGEST_TILE_PX, Pyramid

TIFF = {".tif", ".tiff", ".svs", ".btf", ".tf8"}
PHOTO = {".jpg", ".jpeg", ".png", ".bmp", ".webp"}
OPENSLIDE = {".ndpi", ".mrxs", ".scn", ".bif", ".vms", ".vmu", ".svslide", ".czi", ".dcm"}
# Listed so that a folder's slides in these formats are reported, not overlooked.
UNREADABLE = {".isyntax", ".i2syntax", ".vsi", ".kfb", ".sdpc", ".nd2", ".lif", ".qptiff", ".jp2"}
SUFFIXES = TIFF | PHOTO | OPENSLIDE | UNREADABLE | {".dzi"}


def open_pyramid(path: Location) -> Pyramid:
    try:
        pyramid = _open_by_suffix(path)
    except InputError:
        raise
    except FileNotFoundError as error:
        raise InputError(f"{path} does not exist") from error
    except Exception as error:  # parsers raise anything at all on a broken header
        if is_storage_failure(error) and not isinstance(path, Path):
            raise InputError(explain(error, f"reading {path.name}")) from error
        raise InputError(f"{path.name} is damaged, truncated or no slide ({error})") from error
    if any(level.tile_width * level.tile_height > LARGEST_TILE_PX for level in pyramid.levels):
        raise InputError(
            f"{path.name} holds over {LARGEST_TILE_PX // 10**6} megapixels in one piece; "
            "save it as a tiled TIFF"
        )
    return pyramid


def _open_by_suffix(path: Location) -> Pyramid:
    suffix = path.suffix.lower()
    if path.stat().st_size == 0 and isinstance(path, Path):
        raise InputError(f"{path.name} is an empty file; copy it again")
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
    raise InputError(f"{path.name} is in a format that cannot be read; export it as a tiled TIFF")


def companion_folder(path: Location) -> Location | None:
    """Where a slide made of many files keeps the rest of them."""
    ending = {".dzi": "_files", ".mrxs": ""}.get(path.suffix.lower())
    return None if ending is None else path.with_name(path.stem + ending)


def files_of(path: Location) -> list[Location]:
    """With the slide's other files, where they are on a local disk."""
    if isinstance(folder := companion_folder(path), Path):
        return [path, *sorted(folder.rglob("*"))]
    if isinstance(path, Path) and path.suffix.lower() in {".dcm", ".vms", ".vmu"}:
        return [path, *sorted(each for each in path.parent.iterdir() if each.is_file())]
    return [path]


def slide_fingerprint(path: Location) -> str:
    return digest(*map(fingerprint, files_of(path)))
