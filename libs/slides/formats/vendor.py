"""Reads the scanners' formats that only OpenSlide reads well."""

import functools
from pathlib import Path

import numpy as np
import openslide

from mucosa.libs.arrays import Rgb
from mucosa.libs.errors import InputError
from mucosa.libs.io.files import Location
from mucosa.libs.slides.colour import to_rgb
from mucosa.libs.slides.pyramid import DamageError, Level, Pyramid

TILE_PX = 512


class _Reader:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.slide = openslide.OpenSlide(path)

    def decode(self, level: int, downsample: float, column: int, row: int, _shrink: int) -> Rgb:
        """Returns one tile of a level. Raises `DamageError` if OpenSlide cannot read it."""
        corner = round(column * TILE_PX * downsample), round(row * TILE_PX * downsample)
        try:
            region = self.slide.read_region(corner, level, (TILE_PX, TILE_PX))
        except openslide.OpenSlideError:
            # After one bad tile, the handle fails for every thread, so try again on a fresh one.
            fresh = openslide.OpenSlide(self.path)
            try:
                region = fresh.read_region(corner, level, (TILE_PX, TILE_PX))
            except openslide.OpenSlideError as error:
                raise DamageError(str(error)) from error
            self.slide = fresh
        return to_rgb(np.asarray(region))


def open_vendor_format(path: Location) -> Pyramid:
    """Returns the pyramid of a local file, read through OpenSlide."""
    if not isinstance(path, Path):
        raise InputError(f"{path.name} needs OpenSlide, which reads only local files; download it")
    try:
        reader = _Reader(path)
    except openslide.OpenSlideError as error:
        raise InputError(
            f"OpenSlide cannot open {path.name} ({error}); if whole, export it as a tiled TIFF"
        ) from error
    slide = reader.slide
    properties = slide.properties
    factors = true_factors = slide.level_downsamples
    if properties["openslide.vendor"] == "dicom":
        from mucosa.libs.slides.formats.dicom import true_downsamples

        true_factors = tuple(true_downsamples(path, slide.level_dimensions)) or factors
    levels = [
        Level(*size, true_factor, TILE_PX, TILE_PX, functools.partial(reader.decode, index, factor))
        for index, (size, factor, true_factor) in enumerate(
            zip(slide.level_dimensions, factors, true_factors, strict=True)
        )
    ]
    mpp_x, mpp_y = (float(properties.get(f"openslide.mpp-{axis}", 0)) for axis in "xy")
    left, top = (int(properties.get(f"openslide.bounds-{axis}", 0)) for axis in "xy")
    return Pyramid(
        f"{properties['openslide.vendor']} (OpenSlide)",
        levels,
        stated_mpp=(mpp_x, mpp_y) if mpp_x else None,
        icc_profile=slide.color_profile.tobytes() if slide.color_profile else None,
        origin=(left, top),
    )
