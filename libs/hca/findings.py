"""What the search found on one slide, and the file that keeps it between runs."""

from dataclasses import dataclass, field

import pandas as pd
from pydantic import BaseModel, Field

from mucosa.libs.cells.record import load_record, save_record
from mucosa.libs.io.files import Location
from mucosa.libs.slides.raster import Raster
from mucosa.libs.slides.sections import Section
from mucosa.libs.slides.tissue import MASK_MPP
from mucosa.libs.status import SlideCoverage

COLUMNS = {"x": float, "y": float, "score": float, "layer": str, "type": str, "section": int}


class Funnel(BaseModel, frozen=True):
    """What is left after each level. A window position is a level-0 pixel, as in the paper."""

    positions: int = 0
    in_tissue: int = 0
    in_searched_layers: int = 0
    proposed: int = 0
    verified: int = 0
    likely: int = 0

    def __add__(self, other: "Funnel") -> "Funnel":
        return Funnel(**{name: count + getattr(other, name) for name, count in self})


class SearchCoverage(SlideCoverage, frozen=True):
    """All about a slide but its candidates."""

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
    preview: bytes = b""  # JPEG
    preview_mpp: float = 1.0
    layer_map: bytes = b""  # JPEG
    # PNG, on the tissue mask's grid.
    layer_overlay: bytes = b""
    layers: bytes = b""  # 0 on glass, and from 1 in the order of `searched_mm2`
    ruled_out: bytes = b""

    def layer_masks(self) -> dict[str, Raster]:
        """Returns where each layer is the likeliest. A slide that failed has none."""
        if not self.layers:
            return {}
        grid = Raster.from_png(self.layers, MASK_MPP)
        return {name: grid.like(grid.values == n) for n, name in enumerate(self.searched_mm2, 1)}


@dataclass(frozen=True)
class Findings:
    survey: SearchCoverage
    # Best first, in level-0 pixels. Has `COLUMNS`, and the evidence behind each score.
    candidates: pd.DataFrame = field(
        default_factory=lambda: pd.DataFrame(columns=list(COLUMNS)).astype(COLUMNS)
    )

    @classmethod
    def failed(cls, problem: str) -> "Findings":
        return cls(SearchCoverage.failed(problem))

    @property
    def retry(self) -> bool:
        return self.survey.retry

    def save(self, path: Location) -> None:
        save_record(path, self.survey, self.candidates)

    @classmethod
    def load(cls, path: Location) -> "Findings":
        return cls(*load_record(path, SearchCoverage))
