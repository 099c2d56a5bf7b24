"""Holds what the search found on one slide, and stores it between runs."""

from dataclasses import dataclass, field

import pandas as pd
from pydantic import BaseModel, Field

from mucosa.libs.cells.record import load_record, save_record
from mucosa.libs.io.files import Location
from mucosa.libs.io.packed import PackedArray, PackedRgb
from mucosa.libs.slides.raster import Raster
from mucosa.libs.slides.sections import Section
from mucosa.libs.slides.tissue import MASK_MPP
from mucosa.libs.status import SlideCoverage

COLUMNS = {"x": float, "y": float, "score": float, "layer": str, "type": str, "section": int}


class Funnel(BaseModel, frozen=True):
    """Counts what is left after each level of the search.

    The first three count window positions. A position is a level-0 pixel, as in the paper.
    """

    positions: int = 0
    in_tissue: int = 0
    in_searched_layers: int = 0
    proposed: int = 0
    verified: int = 0
    likely: int = 0

    def __add__(self, other: "Funnel") -> "Funnel":
        return Funnel(**{name: count + getattr(other, name) for name, count in self})


class SearchMaps(BaseModel, frozen=True):
    """Holds a slide's preview, and maps of what the search made of it on the tissue mask's grid."""

    preview: PackedRgb
    layer_names: tuple[str, ...]
    # This holds indices into `layer_names`, and -1 on glass.
    likeliest_layer: PackedArray
    ruled_out: PackedArray
    unsearched: PackedArray

    @property
    def preview_mpp(self) -> float:
        """Returns the size of the preview's pixels in microns."""
        return float(MASK_MPP * self.ruled_out.shape[1] / self.preview.shape[1])

    def layer_masks(self) -> dict[str, Raster]:
        """Returns a mask of where each layer is the likeliest."""
        return {
            name: Raster(self.likeliest_layer == index, MASK_MPP)
            for index, name in enumerate(self.layer_names)
        }


class SearchCoverage(SlideCoverage, frozen=True):
    """Holds everything that the search learned of a slide, except its candidates."""

    fingerprint: str = ""
    size: tuple[int, int] | None = None
    mpp: float = 1.0
    origin: tuple[int, int] = (0, 0)
    searched_mm2: dict[str, float] = Field({})  # by layer
    unsearched_mm2: float = 0.0  # unreadable, blurred or hidden
    submucosa_mm2: float = 0.0  # of the best single section
    submucosa_mm2_by_section: list[float] = Field([])
    squamous_mm2: float = 0.0
    funnel: Funnel = Funnel()
    sections: list[Section] = Field([])
    # This is None if the slide could not be searched at all, and in an evaluation's matches.
    maps: SearchMaps | None = None


@dataclass(frozen=True)
class Findings:
    """Holds one slide's candidates, and a `survey` of what was searched and what was not."""

    survey: SearchCoverage
    # The best comes first, and `x` and `y` are in level-0 pixels. Besides `COLUMNS`, the table has
    # the evidence behind each score.
    candidates: pd.DataFrame = field(
        default_factory=lambda: pd.DataFrame(columns=list(COLUMNS)).astype(COLUMNS)
    )

    @classmethod
    def failed(cls, problem: str) -> "Findings":
        """Returns the findings of a slide that could not be searched at all."""
        return cls(SearchCoverage.failed(problem))

    @property
    def retry(self) -> bool:
        """Returns whether another try might read what this one could not."""
        return self.survey.retry

    def save(self, path: Location) -> None:
        """Writes the candidates and the survey to one Parquet file."""
        save_record(path, self.survey, self.candidates)

    @classmethod
    def load(cls, path: Location) -> "Findings":
        """Reads findings that `save` wrote."""
        return cls(*load_record(path, SearchCoverage))
