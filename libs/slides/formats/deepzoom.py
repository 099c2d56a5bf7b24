"""Reads Deep Zoom slides: a descriptor beside a folder of tiles, on a disk or a web server."""

import functools

from defusedxml import ElementTree

from mucosa.libs.arrays import Rgb
from mucosa.libs.io.files import Location
from mucosa.libs.slides.formats.photo import decode_picture
from mucosa.libs.slides.pyramid import DamageError, Level, Pyramid


def open_deepzoom(path: Location) -> Pyramid:
    """Returns the pyramid that a `.dzi` file describes. The format states no pixel size."""
    image = ElementTree.fromstring(path.read_bytes())
    (size,) = image.findall("{*}Size")
    # Some exporters write a size with a fraction.
    width, height = (int(float(size.attrib[key])) for key in ("Width", "Height"))
    side = int(image.attrib["TileSize"])
    overlap = int(image.attrib["Overlap"])
    folder = path.with_name(f"{path.stem}_files")

    def decode(level: int, column: int, row: int, _shrink: int) -> Rgb:
        name = f"{level}/{column}_{row}.{image.attrib['Format']}"
        try:
            tile = decode_picture((folder / name).read_bytes())
        except FileNotFoundError as error:
            raise DamageError(f"{folder.name}/{name} is missing") from error
        return tile[overlap if row else 0 :, overlap if column else 0 :]

    finest = (max(width, height) - 1).bit_length()
    levels = []
    for halvings in range(max(1, finest - 7)):
        factor = 1 << halvings
        reader = functools.partial(decode, finest - halvings)
        levels.append(Level(-(-width // factor), -(-height // factor), factor, side, side, reader))
    return Pyramid("Deep Zoom", levels)
