"""Finds candidates that lie at the same spot of the tissue in several serial sections."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from mucosa.libs.arrays import Array
from mucosa.libs.hca.findings import SearchCoverage
from mucosa.libs.slides.sections import Section, align

# This is about a ganglion's width, and more than the error of an alignment.
SAME_SPOT_UM = 75
# A section is compared with this many series, those nearest to it in area.
SERIES_TRIED = 4

# A section is known by its slide's name and its number there, and a series by its first section.
SectionKey = tuple[str, int]


def spots_of(best: pd.DataFrame, surveys: Mapping[str, SearchCoverage]) -> pd.DataFrame:
    """Groups candidates, given best first, by the spot of the tissue that they lie at.

    It returns two columns. `spot` is a number that near candidates share, and `recurs` says whether
    that spot has candidates in more than one section.
    """
    mpp = best["slide"].map({name: survey.mpp for name, survey in surveys.items()})
    points_um = best[["x", "y"]].to_numpy(float) * mpp.to_numpy(float)[:, None]
    sections = list(zip(best["slide"], best["section"], strict=True))
    aligned = _align_series(set(sections), surveys)
    # A spot lies where its best candidate does, in the coordinates of its series.
    centres: list[tuple[SectionKey, Array]] = []
    spots = []
    for section, point_um in zip(sections, points_um, strict=True):
        series, transform = aligned.get(section, (section, np.eye(3)))
        position_um = (transform @ (*point_um, 1))[:2]
        near = (
            spot
            for spot, (spot_series, centre_um) in enumerate(centres)
            if spot_series == series and np.hypot(*(centre_um - position_um)) <= SAME_SPOT_UM
        )
        spot = next(near, None)
        if spot is None:
            spot = len(centres)
            centres.append((series, position_um))
        spots.append(spot)
    section_counts = pd.Series(sections, dtype=object).groupby(spots).transform("nunique")
    return pd.DataFrame({"spot": spots, "recurs": section_counts.to_numpy() > 1}, best.index)


def _align_series(
    wanted: set[SectionKey], surveys: Mapping[str, SearchCoverage]
) -> dict[SectionKey, tuple[SectionKey, Array]]:
    """Returns each section's series, and its transform onto the first section of that series."""
    aligned: dict[SectionKey, tuple[SectionKey, Array]] = {}
    # Tissue changes along a series, so a section is compared with the latest of each series.
    latest: dict[SectionKey, Section] = {}
    latest_transforms: dict[SectionKey, Array] = {}
    for name, survey in surveys.items():
        for section in survey.sections:
            key = name, section.number
            if key not in wanted:
                continue
            series = key
            transform = np.eye(3)
            by_area = sorted(
                latest, key=lambda other: abs(latest[other].area_mm2 - section.area_mm2)
            )
            for other in by_area[:SERIES_TRIED]:
                step = align(section, latest[other])
                if step is not None:
                    series = other
                    transform = latest_transforms[other] @ step
                    break
            latest[series] = section
            latest_transforms[series] = transform
            aligned[key] = series, transform
    return aligned
