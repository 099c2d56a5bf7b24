"""The pixel size that a TIFF states, and the true scale of each of its levels."""

from defusedxml import ElementTree
from tifffile import RESUNIT, TiffFile, TiffPageSeries
from tiffslide import TiffSlide

MICRONS_IN = {
    "nm": 1e-3,
    "µm": 1.0,
    "um": 1.0,
    "micron": 1.0,
    "\\u00B5m": 1.0,
    "mm": 1e3,
    "cm": 1e4,
}
TIFF_UNITS = {RESUNIT.INCH: 25400.0, RESUNIT.CENTIMETER: 1e4, RESUNIT.MILLIMETER: 1e3}
PHILIPS_SPACINGS = (
    ".//DataObject[@ObjectType='PixelDataRepresentation']/Attribute[@Name='DICOM_PIXEL_SPACING']"
)


def stated_mpp(slide: TiffSlide, image: TiffPageSeries) -> tuple[float, float] | None:
    tiff, page = slide.ts_tifffile, image.keyframe
    if tiff.is_svs or tiff.is_philips:
        x, y = slide.properties["tiffslide.mpp-x"], slide.properties["tiffslide.mpp-y"]
        # Scanners set to some languages write a decimal comma.
        return (float(str(x).replace(",", ".")), float(str(y).replace(",", "."))) if x else None
    if tiff.ome_metadata:
        planes = ElementTree.fromstring(tiff.ome_metadata).findall(".//{*}Pixels")
        pixels = planes[tiff.series.index(image)]
        x, y = (
            float(pixels.get(f"PhysicalSize{axis}", 0))
            * MICRONS_IN.get(pixels.get(f"PhysicalSize{axis}Unit", "µm"), 0)
            for axis in "XY"
        )
        if x and y:
            return x, y
    imagej_unit = (tiff.imagej_metadata or {}).get("unit", "")
    unit_um = MICRONS_IN.get(imagej_unit) or TIFF_UNITS.get(RESUNIT(page.resolutionunit))
    if unit_um and "XResolution" in page.tags and all(page.resolution):
        return unit_um / page.resolution[0], unit_um / page.resolution[1]
    return None


def downsamples(tiff: TiffFile, image: TiffPageSeries) -> list[float]:
    if tiff.philips_metadata:
        # Philips pads each level to whole tiles, so its sizes say nothing about its scale.
        found = ElementTree.fromstring(tiff.philips_metadata).findall(PHILIPS_SPACINGS)
        spacings = [float((each.text or "").split()[0].strip('"')) for each in found]
        return [round(spacing / spacings[0]) for spacing in spacings]
    sides = [max(each.keyframe.imagewidth, each.keyframe.imagelength) for each in image.levels]
    return [_downsample(sides[0], side) for side in sides]


def _downsample(full_side: int, side: int) -> float:
    """A whole factor, where rounding the level's size explains the difference."""
    whole = round(full_side / side)
    return whole if abs(full_side / whole - side) <= 1 else full_side / side
