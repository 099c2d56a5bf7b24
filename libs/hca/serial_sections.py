"""Finds candidates that lie at the same spot of the tissue in several serial sections."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from mucosa.libs.arrays import Array
from mucosa.libs.hca.findings import SearchCoverage
from mucosa.libs.slides.sections import Section, align

# About a ganglion's width, and more than the error of an alignment.
SAME_SPOT_UM = 75
FAMILIES_TRIED = 4


def spots_of(best: pd.DataFrame, surveys: Mapping[str, SearchCoverage]) -> pd.DataFrame:
    """For candidates given best first: `spot`, a number that near ones share, and `recurs`."""
    mpp = best["slide"].map({name: survey.mpp for name, survey in surveys.items()})
    points = best[["x", "y"]].to_numpy(float) * mpp.to_numpy(float)[:, None]
    pieces = list(zip(best["slide"], best["section"], strict=True))
    placed = _place(set(pieces), surveys)
    firsts: list[tuple[object, Array]] = []
    spots = []
    for piece, point in zip(pieces, points, strict=True):
        family, transform = placed.get(piece, (piece, np.eye(3)))
        position = (transform @ (*point, 1))[:2]
        near = (
            spot
            for spot, (other_family, other) in enumerate(firsts)
            if other_family == family and np.hypot(*(other - position)) <= SAME_SPOT_UM
        )
        spots.append(next(near, len(firsts)))
        if spots[-1] == len(firsts):
            firsts.append((family, position))
    seen_in = pd.Series(pieces, dtype=object).groupby(spots).transform("nunique")
    return pd.DataFrame({"spot": spots, "recurs": seen_in.to_numpy() > 1}, best.index)


def _place(
    wanted: set[tuple[str, int]], surveys: Mapping[str, SearchCoverage]
) -> dict[tuple[str, int], tuple[object, Array]]:
    """Each section's family, and its map onto the family's first section."""
    placed: dict[tuple[str, int], tuple[object, Array]] = {}
    # Tissue changes along a series, so a section is compared with the latest of each family.
    latest: dict[object, tuple[Section, Array]] = {}
    for name, survey in surveys.items():
        for section in (each for each in survey.sections if (name, each.number) in wanted):
            family: object = (name, section.number)
            transform = np.eye(3)
            by_size = sorted(
                latest, key=lambda key: abs(latest[key][0].area_mm2 - section.area_mm2)
            )
            for other in by_size[:FAMILIES_TRIED]:
                if (step := align(section, latest[other][0])) is not None:
                    family, transform = other, latest[other][1] @ step
                    break
            latest[family] = section, transform
            placed[name, section.number] = family, transform
    return placed
