"""A specimen's files: its image sets, and its candidates and layers for QuPath and ASAP."""

import functools
from collections.abc import Mapping

import pandas as pd
import shapely
import simplejpeg

from mucosa.libs.annotations import Shape, asap_text, geojson_text
from mucosa.libs.hca.findings import SearchCoverage
from mucosa.libs.hca.pictures import candidate_picture
from mucosa.libs.hca.specimen import SET_SIZE
from mucosa.libs.io.files import Location, file_name_for, write_atomic
from mucosa.libs.reports.pictures import jpeg
from mucosa.libs.slides import SlideFile

# Besides those in the sets and those above the threshold, a viewer gets this many per slide.
BEST_FOR_VIEWERS = 100
SMALLEST_OUTLINE_MM2 = 0.003


def image_name(image: int) -> str:
    set_index, place = divmod(image - 1, SET_SIZE)
    return f"set{set_index + 1:02d}-{place + 1}.jpg"


def draw_candidates(
    file: SlideFile, survey: SearchCoverage, shown: pd.DataFrame
) -> Mapping[int, bytes]:
    """One slide's share of the sets, as JPEG by image number."""
    draw = functools.partial(
        candidate_picture,
        file.open(),
        preview=simplejpeg.decode_jpeg(survey.preview),
        preview_mpp=survey.preview_mpp,
    )
    return {
        int(image): jpeg(draw(x, y), quality=90)
        for image, x, y in shown[["image", "x", "y"]].to_numpy().tolist()
    }


def worth_viewing(ranked: pd.DataFrame, likely: float) -> pd.DataFrame:
    best = ranked["rank_on_slide"] < BEST_FOR_VIEWERS
    return ranked[best | (ranked["image"] > 0) | (ranked["score"] >= likely)]


def write_for_viewers(
    folder: Location, slide: str, survey: SearchCoverage, candidates: pd.DataFrame
) -> None:
    """Every class ends in "candidate", so that nothing is trained on before someone checks it.

    A slide with problems and no candidate gets no file, since that would read as a negative.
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
    shapes += [
        Shape(f"{name} candidate", shapely.transform(outline, lambda xy: (xy / survey.mpp).round()))
        for name, mask in survey.layer_masks().items()
        for outline in mask.outlines(SMALLEST_OUTLINE_MM2)
    ]
    if shapes:
        write_atomic(
            folder / f"{file_name_for(slide)}.geojson", geojson_text(shapes, survey.origin)
        )
        write_atomic(folder / f"{file_name_for(slide)}.xml", asap_text(shapes))
