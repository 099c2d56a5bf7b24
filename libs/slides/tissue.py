"""Finds H&E-stained tissue in a low-resolution overview of a slide.

Doubtful areas are kept as tissue, since searching glass only costs time.
"""

import functools
from dataclasses import dataclass, replace

import cv2
import numpy as np

from mucosa.libs.arrays import Array, Mask, Rgb
from mucosa.libs.domain_shift import Appearance
from mucosa.libs.errors import InputError
from mucosa.libs.slides.colour import Gains, balanced, white_balance
from mucosa.libs.slides.geometry import Box
from mucosa.libs.slides.quality.appearance import measure_appearance
from mucosa.libs.slides.quality.artefacts import find_artefacts
from mucosa.libs.slides.raster import Raster, closed, dilate, disc, remove_small_objects
from mucosa.libs.slides.slide import Slide, SlideFile
from mucosa.libs.slides.tiles import Damage

OVERVIEW_MPP = 8.0
MASK_MPP = 16.0
MAX_SLIDE_MM2 = 10_000
PREVIEW_PX = 900
# The white balance is estimated from at least this many pixels, if the slide has them.
LAMP_PX = 250_000
# This pixel size is assumed to find the tissue of a picture that has none. No reported measurement
# depends on it.
NOMINAL_MPP = 0.5
HIDDEN_MESSAGE = (
    "{:.2f} mm² of tissue hidden by pen, blood, a fold, a bubble or a dark edge, from x={}, y={}; "
    "look there, or scan a clean section"
)

# Each pixel of the overview gets one of these classes. Where pixels are merged, the highest wins.
GLASS, INK, FIBRE, STAIN = range(4)
# These two are optical densities of green in excess of those of red and blue.
FAINTEST_STAIN = 0.02
FAINTEST_FIBRE = 0.006
PALEST_INK = 0.4  # an optical density of green
BLACKEST_INK = 12  # a pixel value
# Flare leaves glass at least this share of its brightness, and under this much detail in green.
DARKEST_HALO = 0.92
FAINTEST_DETAIL = 4
# Paler tissue casts less flare. A halo is at most this share as dark as the darker tissue is.
HALO_SHARE = 0.25
WIDEST_STROKE_UM = 800
FAT_CELL_RADIUS_UM = 64
MIN_PIECE_UM2 = 4_000
MAX_HOLE_UM2 = 100_000


@dataclass(frozen=True)
class Tissue:
    """Holds coarse maps of a slide's tissue and of the artefacts that lie over it."""

    # Glass is 0, and each separate piece of tissue has its own number.
    sections: Raster
    # The tissue's darkness runs from 0 (glass) to 255, on the same grid.
    darkness: Raster
    preview: Rgb
    # These tiles could not be read at any level, and may hide tissue.
    damage: list[Damage]
    slide_size: tuple[int, int]
    # This marks where an artefact lies over the tissue, on the same grid.
    hidden: Mask
    # This marks where the tissue is red with blood or pen.
    red: Mask
    # This opens the slide with the white balance that the maps were made with.
    file: SlideFile

    @property
    def area_mm2(self) -> float:
        """Returns the total area of all pieces of tissue."""
        return self.sections.mm2(self.sections.values)


def with_nominal_mpp(slide: Slide) -> Slide:
    """Returns the slide itself if its pixel size is known, or else reopens it as a 20× scan."""
    try:
        slide.mpp  # noqa: B018 (raises where it is not known)
    except InputError:
        return replace(slide.file, override_mpp=NOMINAL_MPP).open()
    return slide


def appearance_of(tissue: Tissue) -> Appearance:
    """Measures the appearance of the more deeply stained tissue, since fat shows little."""
    darkness = tissue.darkness.values
    slide = tissue.file.open()
    if not darkness.any():
        return {}
    stained = (darkness >= np.quantile(darkness[darkness > 0], 0.75) / 2) & ~tissue.hidden
    return measure_appearance(slide, stained, MASK_MPP / slide.mpp)


def find_tissue(slide: Slide) -> Tissue:
    """Finds a slide's pieces of tissue, its artefacts and its white balance.

    It raises `InputError` if the slide is implausibly large, or is dark as in fluorescence.
    """
    if slide.width * slide.height * slide.mpp**2 > MAX_SLIDE_MM2 * 1e6:
        raise InputError(
            f"{slide.name} would cover over {MAX_SLIDE_MM2:,} mm² at {slide.mpp:g} µm/px; "
            "check its pixel size"
        )
    bounds = slide.bounds(MASK_MPP)
    overview, damage = slide.read_with_damage(bounds.scaled(MASK_MPP / OVERVIEW_MPP), OVERVIEW_MPP)
    gains = _lamp_gains(slide, overview)
    overview = balanced(overview, gains)
    damage += _unwritten_end(overview, slide)
    preview, glass, classes = _classify_overview(overview, slide.name)
    # A pixel of the mask takes the highest class of the 2×2 overview pixels that it covers.
    classes = cv2.dilate(classes, np.ones((2, 2), np.uint8), anchor=(0, 0))[::2, ::2]
    green = cv2.extractChannel(overview, 1)
    _, glass_green, _ = glass
    bare = _bare_glass(green, glass_green, classes == STAIN)
    sections = _label_pieces(_tissue_mask(classes, bare))
    mask = sections > 0
    green = cv2.resize(green, (bounds.width, bounds.height), interpolation=cv2.INTER_AREA)
    darkness = cv2.subtract(np.full_like(green, glass_green), green)
    darkness[~mask | (classes == GLASS)] = 0
    grid = Raster(sections, MASK_MPP)
    artefacts = find_artefacts(overview, grid.with_values(mask))
    return Tissue(
        sections=grid,
        darkness=grid.with_values(darkness),
        preview=preview,
        damage=damage,
        slide_size=(slide.width, slide.height),
        hidden=artefacts.hidden,
        red=artefacts.red,
        # A file that was balanced before, as a labelled slide's is, keeps those gains too.
        file=replace(slide.file, gains=tuple(np.multiply(slide.file.gains, gains).tolist())),
    )


def _lamp_gains(slide: Slide, overview: Rgb) -> Gains:
    """Returns the slide's white balance.

    A small field may show the lamp only between its cells, so it is read in more detail.
    """
    if overview.size < 3 * LAMP_PX:
        downsample = max(1.0, (slide.width * slide.height / LAMP_PX) ** 0.5)
        overview, _ = slide.read_downsampled(slide.bounds().scaled(1 / downsample), downsample)
    return white_balance(_unpadded(overview))


def _unpadded(picture: Array) -> Array:
    """Crops an overview's last rows and columns, which may be white padding."""
    return picture[: max(1, len(picture) - 3), : max(1, picture.shape[1] - 3)]


def _unwritten_end(overview: Rgb, slide: Slide) -> list[Damage]:
    """Returns the slide's last rows as damage if they are black and its first row is not.

    An uncompressed file that is still being copied ends in zeros, which read as black.
    """
    picture = _unpadded(overview)
    is_black = picture.reshape(len(picture), -1).max(1) == 0
    if is_black[0] or not is_black[-1]:
        return []
    top = int(np.flatnonzero(~is_black)[-1] * OVERVIEW_MPP / slide.mpp)
    return [Damage(Box(0, top, slide.width, slide.height - top), "it is black from there on")]


def find_stain(overview: Rgb, name: str) -> tuple[Mask, Rgb]:
    """Returns the mask of stained pixels and a preview, for a picture of unknown scale."""
    preview, _, classes = _classify_overview(overview, name)
    return classes == STAIN, preview


def _classify_overview(overview: Rgb, name: str) -> tuple[Rgb, Array, Array]:
    """Returns a preview, the colour of the glass, and the class of each pixel."""
    shrink = min(1.0, PREVIEW_PX / max(overview.shape))
    size = [max(1, round(side * shrink)) for side in overview.shape[1::-1]]
    preview = cv2.resize(overview, size, interpolation=cv2.INTER_AREA)
    darkest, brightest = _channel_extremes(preview)
    if _is_dark_field(_unpadded(darkest), _unpadded(brightest)):
        raise InputError(f"{name} is dark, as in fluorescence; brightfield H&E is needed")
    glass = _glass_colour(preview, darkest, brightest)
    black_is_glass = _has_black_background(brightest)
    bands = np.array_split(overview, 1 + overview.size // 1_500_000)
    classes = np.vstack([_classify_pixels(band, glass, black_is_glass) for band in bands])
    return preview, glass, classes


def describe_fault(name: str, mask: Raster, slide_mpp: float, fault: str) -> str:
    """Returns a message that says how much of a slide has a fault, and where that begins.

    `fault` is a template with three fields: the area in mm², and x and y in level-0 pixels.
    """
    y, x = (np.argwhere(mask.values)[0] * mask.mpp / slide_mpp).astype(int)
    return f"{name} has {fault.format(mask.mm2(mask.values), x, y)}"


def describe_hidden(tissue: Tissue, slide: Slide) -> str:
    """Says how much of a slide's tissue is hidden and where, or returns "" if none is."""
    if not tissue.hidden.any():
        return ""
    hidden = tissue.sections.with_values(tissue.hidden)
    return describe_fault(slide.name, hidden, slide.mpp, HIDDEN_MESSAGE)


def blank_message(name: str) -> str:
    """Returns the message for a slide on which no tissue was found."""
    return f"{name} is blank: no H&E-stained tissue was found; check the scan"


def _channel_extremes(picture: Rgb) -> tuple[Array, Array]:
    """Returns each pixel's darkest and brightest channel.

    The channels are split first, since NumPy is slow to reduce so short an axis.
    """
    channels = cv2.split(picture)
    return functools.reduce(np.minimum, channels), functools.reduce(np.maximum, channels)


def _is_dark_field(darkest: Array, brightest: Array) -> bool:
    """Returns whether a picture looks like fluorescence.

    H&E on a black background still lets some of every colour through, but fluorophores do not.
    """
    lit = brightest > 30
    return bool(np.mean(darkest < 40) > 0.5 and np.sum(darkest > 70) <= 0.3 * lit.sum())


def _glass_colour(picture: Rgb, darkest: Array, brightest: Array) -> Array:
    """Returns the colour of bright, even areas, so that tinted glass is not taken for stain."""
    even = cv2.morphologyEx(darkest, cv2.MORPH_GRADIENT, disc(2)) <= 3
    # Pure white is padding, not glass.
    glass = even & (darkest > 170) & (darkest < 255) & (brightest - darkest < 30)
    padding = np.mean(darkest == 255)
    if glass.mean() < max(0.005, 0.2 * padding):
        return np.full(3, 255.0)
    colour: Array = np.median(picture[glass], axis=0)
    return colour


def _has_black_background(brightest: Array) -> bool:
    """Returns whether the scanner filled the areas that it skipped with black.

    Such a fill reaches the picture's edge, which a zeroed tile seldom does.
    """
    black = brightest < BLACKEST_INK
    return bool(np.concatenate([black[0], black[-1], black[:, 0], black[:, -1]]).mean() > 0.1)


def _classify_pixels(pixels: Rgb, glass: Array, black_is_glass: bool) -> Array:
    """Classifies each pixel as `GLASS`, `INK`, `FIBRE` or `STAIN`.

    Haematoxylin and eosin both absorb green most. Shadows, dust and most pens do not.
    """
    values = np.arange(256).clip(4)
    red, green, blue = (
        cv2.LUT(channel, np.log(white / values).astype(np.float32))
        for channel, white in zip(cv2.split(pixels), glass, strict=True)
    )
    pink = green - (red + blue) / 2 - 0.06 * green.clip(0)
    blue_pen = red > 1.25 * green + 0.05
    red_pen = (green > 0.7) & (blue > 0.8 * green) & (red < 0.3 * green)
    pink[blue_pen | red_pen] = 0
    classes = np.full(green.shape, GLASS, np.uint8)
    classes[green > PALEST_INK] = INK
    if black_is_glass:
        classes[green > np.log(glass[1] / BLACKEST_INK)] = GLASS
    classes[(pink > FAINTEST_FIBRE) & (green > 3 * FAINTEST_FIBRE) & (green < PALEST_INK)] = FIBRE
    classes[pink > FAINTEST_STAIN] = STAIN
    return classes


def _tissue_mask(classes: Array, bare: Mask) -> Mask:
    """Joins stained pixels and fibres into solid pieces, without small holes, halos or specks."""
    pixel_um2 = MASK_MPP**2
    stained = remove_small_objects(classes == STAIN, 3)
    if not stained.any():
        return stained
    # Fat and loose stroma are faint fibres around white spaces. Joined up, they are tissue too.
    fibres = remove_small_objects(classes >= FIBRE, 6)
    joined = closed(stained | fibres, FAT_CELL_RADIUS_UM / MASK_MPP)
    # Ink with tissue on both sides lies on tissue.
    joined |= (classes == INK) & closed(stained, WIDEST_STROKE_UM / 2 / MASK_MPP)
    _, pieces = cv2.connectedComponents(joined.view(np.uint8))
    # The blurred rim of a pen stroke can look pink.
    seeds = remove_small_objects(stained & ~dilate(remove_small_objects(classes == INK, 50), 2), 3)
    joined = np.isin(pieces, np.unique(pieces[seeds]))
    if not joined.any():
        return joined
    filled = ~remove_small_objects(~joined, MAX_HOLE_UM2 / pixel_um2)
    joined = _without_halo(filled, bare)
    return remove_small_objects(joined, min(MIN_PIECE_UM2 / pixel_um2, joined.size / 4))


def _bare_glass(green: Array, glass: float, stained: Mask) -> Mask:
    """Marks the mask's pixels that are nearly as bright as glass and hold no detail at all."""
    detail = cv2.morphologyEx(green, cv2.MORPH_BLACKHAT, np.ones((5, 5), np.uint8))
    dark_tissue = np.percentile(green[::2, ::2][stained], 25) if stained.any() else 0
    darkest = max(DARKEST_HALO * glass, glass - HALO_SHARE * (glass - dark_tissue))
    marked = (detail >= FAINTEST_DETAIL) | (green < darkest)
    bare: Mask = ~(marked[::2, ::2] | marked[1::2, ::2] | marked[::2, 1::2] | marked[1::2, 1::2])
    return bare


def _without_halo(mask: Mask, bare: Mask) -> Mask:
    """Removes the bare glass that is open to the outside, which leaves the inside of fat cells.

    A scanner's flare tints the glass around tissue, which would pass for loose stroma and join
    fragments that lie side by side.
    """
    spaces: Array = cv2.connectedComponents((bare | ~mask).view(np.uint8), connectivity=4)[1]
    is_open = np.zeros(spaces.max() + 1, bool)
    is_open[spaces[~mask]] = True
    kept: Mask = mask & ~is_open[spaces]
    return kept


def _label_pieces(mask: Mask) -> Array:
    """Numbers the connected pieces, and then widens each by one pixel without merging any."""
    _, pieces = cv2.connectedComponents(mask.view(np.uint8))
    widened = cv2.dilate(pieces.astype(np.float32), disc(1)).astype(np.int32)
    return np.where(mask, pieces, widened)
