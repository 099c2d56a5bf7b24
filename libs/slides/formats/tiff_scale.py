"""Reads the pixel size that a TIFF states, and the true scale of each of its levels."""

from defusedxml import ElementTree
from tifffile import RESUNIT, TiffFile, TiffPageSeries
from tiffslide import TiffSlide

MICRONS_PER_UNIT = {
    "nm": 1e-3,
    "µm": 1.0,
    "um": 1.0,
    "micron": 1.0,
    "\\u00B5m": 1.0,
    "mm": 1e3,
    "cm": 1e4,
}
MICRONS_PER_TIFF_UNIT = {RESUNIT.INCH: 25400.0, RESUNIT.CENTIMETER: 1e4, RESUNIT.MILLIMETER: 1e3}
PHILIPS_SPACINGS = (
    ".//DataObject[@ObjectType='PixelDataRepresentation']/Attribute[@Name='DICOM_PIXEL_SPACING']"
)


def stated_mpp(slide: TiffSlide, image: TiffPageSeries) -> tuple[float, float] | None:
    """Returns the microns per pixel in x and y that the file states, or None if it states none."""
    tiff = slide.ts_tifffile
    page = image.keyframe
    if tiff.is_svs or tiff.is_philips:
        x, y = slide.properties["tiffslide.mpp-x"], slide.properties["tiffslide.mpp-y"]
        # Scanners set to some languages write a decimal comma.
        return (float(str(x).replace(",", ".")), float(str(y).replace(",", "."))) if x else None
    if tiff.ome_metadata:
        planes = ElementTree.fromstring(tiff.ome_metadata).findall(".//{*}Pixels")
        pixels = planes[tiff.series.index(image)]
        x, y = (
            float(pixels.get(f"PhysicalSize{axis}", 0))
            * MICRONS_PER_UNIT.get(pixels.get(f"PhysicalSize{axis}Unit", "µm"), 0)
            for axis in "XY"
        )
        if x and y:
            return x, y
    imagej_unit = (tiff.imagej_metadata or {}).get("unit", "")
    unit_um = MICRONS_PER_UNIT.get(imagej_unit) or MICRONS_PER_TIFF_UNIT.get(
        RESUNIT(page.resolutionunit)
    )
    if unit_um and "XResolution" in page.tags and all(page.resolution):
        return unit_um / page.resolution[0], unit_um / page.resolution[1]
    return None


def downsamples(tiff: TiffFile, image: TiffPageSeries) -> list[float]:
    """Returns the downsample factor of each level, finest first."""
    if tiff.philips_metadata:
        # Philips pads each level to whole tiles, so its sizes say nothing about its scale.
        elements = ElementTree.fromstring(tiff.philips_metadata).findall(PHILIPS_SPACINGS)
        spacings = [float((element.text or "").split()[0].strip('"')) for element in elements]
        return [round(spacing / spacings[0]) for spacing in spacings]
    sides = [max(level.keyframe.imagewidth, level.keyframe.imagelength) for level in image.levels]
    return [_downsample(sides[0], side) for side in sides]


def _downsample(full_side: int, side: int) -> float:
    """Returns the ratio of the sides, made whole if rounding the level's size explains the rest."""
    whole = round(full_side / side)
    return whole if abs(full_side / whole - side) <= 1 else full_side / side
