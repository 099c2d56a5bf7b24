"""Names the images of a specimen's sets, and exports candidates and layers to QuPath and ASAP."""

import pandas as pd
import shapely

from mucosa.libs.annotations import Shape, asap_text, geojson_text
from mucosa.libs.hca.findings import SearchCoverage
from mucosa.libs.hca.specimen import SET_SIZE
from mucosa.libs.io.files import Location, file_name_for, write_atomic

# Besides those in the sets and those above the threshold, a viewer gets this many per slide.
BEST_FOR_VIEWERS = 100
MIN_OUTLINE_MM2 = 0.003


def image_name(image: int) -> str:
    """Returns an image's file name, which gives its set and its place there, both from 1."""
    set_index, place = divmod(image - 1, SET_SIZE)
    return f"set{set_index + 1:02d}-{place + 1}.jpg"


def worth_viewing(ranked: pd.DataFrame, likely: float) -> pd.DataFrame:
    """Returns the candidates that are in a set, are likely, or are among their slide's best."""
    is_best = ranked["rank_on_slide"] < BEST_FOR_VIEWERS
    return ranked[is_best | (ranked["image"] > 0) | (ranked["score"] >= likely)]


def write_for_viewers(
    folder: Location, slide: str, survey: SearchCoverage, candidates: pd.DataFrame
) -> None:
    """Writes one slide's candidates and layers as GeoJSON for QuPath and as XML for ASAP.

    Every class ends in "candidate", so that nothing is trained on before someone checks it. A slide
    with problems and no candidate gets no file, since that would read as a negative.
    """
    if survey.problems and candidates.empty:
        return
    shapes = [
        Shape(
            label=f"{row['type']} candidate",
            geometry=shapely.Point(round(row["x"], 1), round(row["y"], 1)),
            name=f"#{row['rank']} ({row['score']:.2f})",
            score=round(row["score"], 4),
        )
        for row in candidates.to_dict("records")
    ]
    masks = survey.maps.layer_masks() if survey.maps else {}
    for name, mask in masks.items():
        for outline_um in mask.outlines(MIN_OUTLINE_MM2):
            outline_px = shapely.transform(outline_um, lambda xy_um: (xy_um / survey.mpp).round())
            shapes.append(Shape(f"{name} candidate", outline_px))
    if shapes:
        write_atomic(
            folder / f"{file_name_for(slide)}.geojson", geojson_text(shapes, survey.origin)
        )
        write_atomic(folder / f"{file_name_for(slide)}.xml", asap_text(shapes))
