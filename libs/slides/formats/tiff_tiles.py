"""Decodes the tiles, or strips, of one TIFF level straight from the file."""

import contextlib
import os
from collections.abc import Iterable

import numpy as np
from tifffile import COMPRESSION, PHOTOMETRIC, PLANARCONFIG, TiffFrame, TiffPage, TiffPageSeries
from tiffslide import TiffSlide

from mucosa.libs.arrays import Array, Rgb
from mucosa.libs.slides import codecs
from mucosa.libs.slides.colour import to_rgb, white_level
from mucosa.libs.slides.pyramid import DamageError, Level
from mucosa.libs.slides.ranges import RangeReader

APERIO_JPEG2000 = {COMPRESSION.APERIO_JP2000_YCBC, COMPRESSION.APERIO_JP2000_RGB}
WITH_END_MARKER = {COMPRESSION.JPEG, COMPRESSION.JPEG2000, *APERIO_JPEG2000}
SAMPLED_TILES = 32


class TiffTiles:
    """Reads the tiles of one level, from a local file or through `ranges` from a remote one.

    With `omits_glass`, a tile that the file lacks is empty glass. Otherwise it is damage.
    """

    def __init__(
        self,
        slide: TiffSlide,
        series: TiffPageSeries,
        ranges: RangeReader | None,
        *,
        omits_glass: bool,
    ) -> None:
        self._slide = slide
        self._ranges = ranges
        self._omits_glass = omits_glass
        self._page = page = series.keyframe
        # tifffile trims a Philips level's size; its tiles are laid out by the stored one.
        self._width: int = page.tags["ImageWidth"].value
        self._height: int = page.tags["ImageLength"].value
        self._tile_width = page.tilewidth or self._width
        self._tile_height = page.tilelength or min(page.rowsperstrip, self._height)
        self._across = -(-self._width // self._tile_width)
        per_plane = self._across * -(-self._height // self._tile_height)
        separate = page.samplesperpixel if page.planarconfig == PLANARCONFIG.SEPARATE else 1
        # Each plane is a page, and the index of the plane's first tile in that page.
        self._planes = [
            (frame, plane * per_plane) for frame in series if frame for plane in range(separate)
        ]
        self._is_jpeg = page.compression == COMPRESSION.JPEG and page.bitspersample == 8
        is_rgb = page.photometric == PHOTOMETRIC.RGB and page.shaped[-1] == 3
        self._is_jpeg2000 = page.compression in APERIO_JPEG2000 or (
            page.compression == COMPRESSION.JPEG2000 and is_rgb
        )
        # Bio-Formats stores RGB under the code that Aperio uses for YCbCr.
        self._is_ycbcr = page.compression == COMPRESSION.APERIO_JP2000_YCBC and (
            slide.ts_tifffile.is_svs or page.photometric == PHOTOMETRIC.YCBCR
        )
        self.white = int(np.max(page.tags.valueof("MaxSampleValue", 2**page.bitspersample - 1)))
        self._palette = page.colormap if page.photometric == PHOTOMETRIC.PALETTE else None

    def level(self, downsample: float) -> Level:
        """Returns the pyramid level that decodes these tiles."""
        tile = self._tile_width, self._tile_height
        can_shrink = self._is_jpeg or self._is_jpeg2000
        shrinks = [shrink for shrink in (2, 4, 8) if can_shrink and np.gcd(*tile) % shrink == 0]
        fetch = self._fetch if self._ranges else None
        return Level(
            self._width, self._height, downsample, *tile, self._decode, (1, *shrinks), fetch
        )

    def measure_white(self) -> int:
        """Returns the value of white. In 16 bits, it is judged from a sample of the tiles."""
        if self.white != 65535 or self._palette is not None:
            return self.white
        brightest = 0
        for page, _ in self._planes:
            count = len(page.dataoffsets)
            for index in np.unique(np.linspace(0, count - 1, SAMPLED_TILES).astype(int)).tolist():
                # Damage is reported when the tile is read for its pixels.
                with contextlib.suppress(DamageError, RuntimeError, ValueError):
                    samples = self._samples(self._stored(page, index), index, 1)
                    brightest = max(brightest, int(samples[..., :3].max()))
        return white_level(brightest) if brightest else self.white

    def _fetch(self, tiles: Iterable[tuple[int, int]]) -> None:
        assert self._ranges
        self._ranges.fetch(
            (page.dataoffsets[index], page.databytecounts[index])
            for column, row in tiles
            for page, first in self._planes
            for index in [first + row * self._across + column]
        )

    def _decode(self, column: int, row: int, shrink: int) -> Rgb | None:
        planes = []
        for page, first in self._planes:
            index = first + row * self._across + column
            if not page.databytecounts[index] or not page.dataoffsets[index]:
                if self._omits_glass:
                    return None
                raise DamageError("the tile is missing")
            try:
                samples = self._samples(self._stored(page, index), index, shrink)
            except (RuntimeError, ValueError) as error:  # imagecodecs and tifffile raise these.
                raise DamageError(str(error)) from error
            planes.append(samples[..., :1] if len(self._planes) > 1 else samples)
        samples = planes[0] if len(planes) == 1 else np.dstack(planes)
        if self._palette is not None:
            return to_rgb(self._palette.T[samples[..., 0]], 65535)
        has_alpha = any(self._page.extrasamples[:1])
        return to_rgb(samples[..., : 4 if has_alpha else 3], self.white)

    def _stored(self, page: TiffPage | TiffFrame, index: int) -> bytes:
        """Returns a tile's compressed bytes."""
        if self._ranges:
            return self._ranges.read(page.dataoffsets[index], page.databytecounts[index])
        descriptor = self._slide.ts_tifffile.filehandle.fileno()
        return os.pread(descriptor, page.databytecounts[index], page.dataoffsets[index])

    def _samples(self, data: bytes, index: int, shrink: int) -> Array:
        """Decodes a tile's bytes to samples, in the file's own bit depth."""
        page = self._page
        if page.compression in WITH_END_MARKER:
            codecs.require_end_marker(data)
        if self._is_jpeg:
            whole = codecs.with_tables(data, page.jpegtables)
            return codecs.decode_jpeg(whole, shrink, tagged_rgb=page.photometric == PHOTOMETRIC.RGB)
        if self._is_jpeg2000:
            return codecs.decode_jpeg2000(data, shrink, ycbcr=self._is_ycbcr)
        if page.photometric == PHOTOMETRIC.YCBCR and page.compression != COMPRESSION.JPEG:
            raise DamageError("YCbCr is read only from JPEG tiles; export the slide as RGB")
        decoded, _, _ = page.decode(data, index, jpegtables=page.jpegtables)
        assert decoded is not None
        samples: Array = decoded[0]
        return samples
