"""Accounts for every part of a slide: searched, ruled out, unreadable or blurred."""

import math

import pandas as pd

from mucosa.libs.cells.layers import Layers
from mucosa.libs.cells.slide_scan import SlideScan
from mucosa.libs.hca.adequacy import measure_adequacy
from mucosa.libs.hca.findings import Funnel, SearchCoverage, SearchMaps
from mucosa.libs.hca.specimen import SHORTLIST
from mucosa.libs.slides.raster import Raster
from mucosa.libs.slides.sections import sections_of


def measure_coverage(
    scan: SlideScan, layers: Layers, searchable: Raster, candidates: pd.DataFrame, likely: float
) -> SearchCoverage:
    """Returns the areas, the problems, the funnel and the maps of one slide's search.

    `searchable` marks the tissue that the layer map did not rule out.
    """
    tissue = scan.tissue
    unsearched, coverage = scan.gaps(searchable, tissue.hidden)
    searched = searchable.values & ~unsearched
    adequacy = measure_adequacy(layers, tissue.sections, searched)
    slide_px = math.prod(tissue.slide_size)

    def positions(mm2: float) -> int:
        return min(round(mm2 * 1e6 / scan.mpp**2), slide_px)

    return SearchCoverage(
        **dict(coverage),
        fingerprint=scan.tasks.file.fingerprint,
        size=tissue.slide_size,
        mpp=scan.mpp,
        origin=scan.origin,
        searched_mm2={name: searchable.mm2(searched & layers.mask(name)) for name in layers.names},
        unsearched_mm2=searchable.mm2(unsearched),
        submucosa_mm2=max(adequacy.submucosa_mm2, default=0.0),
        submucosa_mm2_by_section=adequacy.submucosa_mm2,
        squamous_mm2=adequacy.squamous_mm2,
        funnel=Funnel(
            positions=slide_px,
            in_tissue=positions(tissue.area_mm2),
            in_searched_layers=positions(searchable.mm2(searched)),
            proposed=len(candidates),
            verified=int(candidates["verification"].count()),
            likely=int((candidates["score"] >= likely).sum()),
        ),
        sections=sections_of(tissue, set(candidates["section"][:SHORTLIST])),
        maps=SearchMaps(
            preview=tissue.preview,
            layer_names=layers.names,
            likeliest_layer=layers.likeliest,
            ruled_out=layers.tissue.values & ~searchable.values,
            unsearched=unsearched,
        ),
    )
