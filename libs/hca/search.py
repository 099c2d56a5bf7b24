"""Searches whole specimens, for the command, the server's jobs and Python alike."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from mucosa.libs.bundle import STARTER
from mucosa.libs.errors import explain
from mucosa.libs.hca.cascade import search_slide
from mucosa.libs.hca.findings import Findings, SearchCoverage
from mucosa.libs.hca.model import HcaModel, load_model
from mucosa.libs.hca.pictures import draw_candidates
from mucosa.libs.hca.settings import SearchSettings
from mucosa.libs.hca.specimen import SpecimenResult, judge, rank
from mucosa.libs.manifest import ManifestEntry, by_specimen, other_stain_notes, read_manifest
from mucosa.libs.parallel import MapFn, thread_map


@dataclass(frozen=True)
class SpecimenSearch:
    """Holds everything that the search says about one specimen."""

    result: SpecimenResult
    # These are the candidates of all its slides, best first, as in `candidates.parquet`.
    candidates: pd.DataFrame
    # These are the JPEGs of the sets, by the number in the candidates' `image` column.
    pictures: dict[int, bytes]
    surveys: dict[ManifestEntry, SearchCoverage]
    # This is true if any slide was not wholly searched, or its candidates could not be drawn.
    has_problems: bool


def search_specimens(
    data: str | Path,
    model: str = STARTER,
    settings: SearchSettings | None = None,
    mpp: float | None = None,
) -> list[SpecimenSearch]:
    """Searches the specimens of a slide, a folder or a manifest, as `mucosa hca search` does.

    A slide that fails raises no error. It makes its specimen's status `incomplete`.
    """
    hca_model = load_model(model)
    settings = settings or SearchSettings()

    def search(entry: ManifestEntry) -> Findings:
        try:
            file = entry.file(mpp)
            return file.require_unchanged(search_slide(file, hca_model, settings))
        except Exception as error:
            return Findings.failed(explain(error, entry.name))

    return [
        search_specimen(entries, search, hca_model, settings, mpp)
        for entries in by_specimen(read_manifest(str(data))).values()
    ]


def search_specimen(
    entries: Sequence[ManifestEntry],
    search: Callable[[ManifestEntry], Findings],
    model: HcaModel,
    settings: SearchSettings,
    fallback_mpp: float | None,
    spread: MapFn = thread_map,
) -> SpecimenSearch:
    """Ranks the candidates of one specimen's slides, draws its sets, and gives it a status.

    `search` returns a slide's findings, which a job takes from its cache.
    """
    specimen = entries[0].specimen
    findings = {entry: search(entry) for entry in entries if not entry.is_other_stain}
    surveys = {entry: found.survey for entry, found in findings.items()}
    ranked = rank({entry.name: found for entry, found in findings.items()})
    ranked = ranked.assign(case=specimen.case, specimen=specimen.name, rank=ranked.index + 1)

    drawn, drawing_problems = _draw_sets(ranked, surveys, fallback_mpp, spread)
    # The pictures are numbered again, since a set with a gap could never be scored.
    numbers = {old: new for new, old in enumerate(sorted(drawn), 1)}
    ranked["image"] = ranked["image"].map(numbers).fillna(0).astype(int)
    coverages = list(surveys.values())
    if drawing_problems:
        # A candidate that no reader can see is as good as missed.
        coverages.append(SearchCoverage(problems=drawing_problems))

    likely = model.card.thresholds.likely
    result = judge(specimen, coverages, ranked, settings.min_submucosa_mm2, likely)
    return SpecimenSearch(
        result=result.model_copy(update={"left_out": other_stain_notes(entries)}),
        candidates=ranked,
        pictures={numbers[old]: picture for old, picture in drawn.items()},
        surveys=surveys,
        has_problems=any(coverage.problems for coverage in coverages),
    )


def _draw_sets(
    ranked: pd.DataFrame,
    surveys: Mapping[ManifestEntry, SearchCoverage],
    fallback_mpp: float | None,
    spread: MapFn,
) -> tuple[dict[int, bytes], list[str]]:
    """Returns the pictures by their number, and why any slide's could not be drawn."""
    pictures: dict[int, bytes] = {}
    problems = []
    in_sets = ranked[ranked["image"] > 0]
    for entry, survey in surveys.items():
        shown = in_sets[in_sets["slide"] == entry.name]
        maps = survey.maps
        if shown.empty or not maps:
            continue
        try:
            file = entry.file(fallback_mpp, survey.fingerprint)
            draw = functools.partial(draw_candidates, file, maps.preview, maps.preview_mpp)
            pictures |= file.require_unchanged(spread(draw, [shown])[0])
        except Exception as error:
            problems.append(explain(error, entry.name))
    return pictures, problems
