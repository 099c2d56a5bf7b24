"""`mucosa hca search`"""

import functools
import sys
import time
from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from mucosa.conf.schema import HcaSearch
from mucosa.libs.hca.exports import draw_candidates, image_name, worth_viewing, write_for_viewers
from mucosa.libs.hca.findings import Findings, SearchCoverage
from mucosa.libs.hca.model import HcaModel, load_model
from mucosa.libs.hca.pictures import LAYER_COLOURS
from mucosa.libs.hca.specimen import SET_SIZE, SpecimenResult, judge, rank
from mucosa.libs.io.files import atomic_path, file_name_for, write_atomic
from mucosa.libs.io.tables import csv_text
from mucosa.libs.manifest import ManifestRow, Specimen, by_specimen, left_out_of, read_entries
from mucosa.libs.reports.page import MOST_ILLUSTRATED
from mucosa.libs.review.case import search_case
from mucosa.ray_jobs.runtime.cache import CachedResult
from mucosa.ray_jobs.runtime.command import ALL_DONE, SOME_FAILED, execute
from mucosa.ray_jobs.runtime.console import log_result
from mucosa.ray_jobs.runtime.inputs import attempt, by_stain, inputs_fingerprint
from mucosa.ray_jobs.runtime.output import Output, open_output
from mucosa.ray_jobs.runtime.workers.base import Workers
from mucosa.ray_jobs.runtime.workers.start import StartWorkers, start_workers
from mucosa.ray_jobs.steps.hca import Searcher

RESULTS = ("cases.csv", "candidates.parquet", "sets", "viewers", "review")
MOST_LAYER_MAPS = 6
CASE_COLUMNS = ["case", "specimen", "status", "top3_score", "searched_mm2", "submucosa_mm2"]
SECTION_COLUMNS = ["sections", "adequate_sections"]
CANDIDATE_COLUMNS = [
    "case",
    "specimen",
    "slide",
    "x",
    "y",
    "score",
    "layer",
    "type",
    "recurs",
    "image",
]


@dataclass(frozen=True)
class _Reviewable:
    result: SpecimenResult
    candidates: pd.DataFrame
    folder: str
    failed: bool
    # For the report; empty where it has no room for pictures.
    pictures: dict[int, bytes]
    layer_maps: dict[str, bytes]


def run(config: HcaSearch, start: StartWorkers = start_workers) -> int:
    entries, identity = read_entries(config.data), load_model(config.model).identity
    wanted, left_out = by_stain(entries)
    with (
        open_output(config, RESULTS, (inputs_fingerprint(entries), identity)) as output,
        start(output, wanted) as workers,
    ):
        model, started = load_model(config.model, workers.device), time.perf_counter()
        done = Searcher(workers, output.work, config.mpp).search(wanted, model, config)
        searched = dict(zip(wanted, done, strict=True))
        output.make_picture_folders("sets", "review")
        prepare = functools.partial(_prepare, config, output, workers, model, searched)
        specimens = workers.for_each(
            "Drawing the sets", prepare, list(enumerate(by_specimen(entries).items()))
        )

        _write_tables(output, specimens)
        for result in (each.result for each in specimens):
            score = (
                "no candidate"
                if result.top3_score is None
                else f"top three {result.top3_score:.2f}"
            )
            log_result(f"{result.specimen}: {result.status}, {score}", result.reasons)
        summary = {
            "model": model.about,
            "specimens": [
                {**each.result.model_dump(), "folder": f"sets/{each.folder}"} for each in specimens
            ],
            "left_out": left_out,
            "slides": len(done),
            "slides_reused": sum(each.reused for each in done),
            "workers": workers.about,
            "seconds": round(time.perf_counter() - started, 3),
        }
        output.finish(
            summary,
            card=model.card,
            details=specimens,
            colours=LAYER_COLOURS,
            set_size=SET_SIZE,
            without=config.without,
        )
    return SOME_FAILED if any(each.failed for each in specimens) else ALL_DONE


def _prepare(
    config: HcaSearch,
    output: Output,
    workers: Workers,
    model: HcaModel,
    searched: Mapping[ManifestRow, CachedResult[Findings]],
    item: tuple[int, tuple[Specimen, list[ManifestRow]]],
) -> _Reviewable:
    position, (specimen, entries) = item
    slides = {entry: searched[entry].load() for entry in entries if entry in searched}
    ranked = rank({entry.name: found for entry, found in slides.items()})
    ranked = ranked.assign(case=specimen.case, specimen=specimen.name, rank=ranked.index + 1)
    likely = model.card.thresholds.likely
    sheets = {entry: found.survey for entry, found in slides.items()}
    viewed = worth_viewing(ranked, likely)
    for entry, survey in sheets.items():
        own = viewed[viewed["slide"] == entry.name]
        write_for_viewers(output.folder / "viewers", entry.name, survey, own)
    drawn, undrawn = _draw_sets(ranked, sheets, config.mpp, workers)
    # A candidate that no reader can see is as good as missed.
    surveys = (
        [*sheets.values(), SearchCoverage(problems=undrawn)] if undrawn else [*sheets.values()]
    )
    # The sets close up, or one with a gap could never be scored.
    numbers = {old: new for new, old in enumerate(sorted(drawn), 1)}
    pictures = {numbers[old]: picture for old, picture in drawn.items()}
    ranked["image"] = ranked["image"].map(numbers).fillna(0).astype(int)

    folder = file_name_for("_".join(dict.fromkeys(specimen)), specimen)
    paths = {f"image-{image}.jpg": f"sets/{folder}/{image_name(image)}" for image in pictures}
    for path, picture in zip(paths.values(), pictures.values(), strict=True):
        write_atomic(output.folder / path, picture)
    result = judge(specimen, surveys, ranked, config.min_submucosa_mm2, likely)
    result = result.model_copy(update={"left_out": left_out_of(entries)})
    maps = {f"overview-{n}.jpg": each.preview for n, each in enumerate(sheets.values())}
    maps |= {f"layers-{n}.png": each.layer_overlay for n, each in enumerate(sheets.values())}
    dossier = search_case(
        entries[0], sheets, ranked.loc[viewed.index], result, model, config, paths
    )
    dossier.save(output.folder, folder, maps)

    illustrated = position < MOST_ILLUSTRATED
    return _Reviewable(
        result=result,
        candidates=ranked[CANDIDATE_COLUMNS],
        folder=folder,
        failed=any(survey.problems for survey in surveys),
        pictures=pictures if illustrated else {},
        layer_maps=_notable_maps(ranked, sheets) if illustrated else {},
    )


def _draw_sets(
    ranked: pd.DataFrame,
    surveys: Mapping[ManifestRow, SearchCoverage],
    mpp: float | None,
    workers: Workers,
) -> tuple[dict[int, bytes], list[str]]:
    """The pictures by their number, and why any slide's could not be drawn."""

    def draw(entry: ManifestRow, shown: pd.DataFrame) -> Mapping[int, bytes]:
        file = entry.file(mpp, surveys[entry].fingerprint)
        work = functools.partial(draw_candidates, file, surveys[entry])
        return file.unchanged(workers.map(work, [shown])[0])

    pictures, problems, in_sets = dict[int, bytes](), [], ranked[ranked["image"] > 0]
    for entry in surveys:
        if len(shown := in_sets[in_sets["slide"] == entry.name]):
            if isinstance(drawn := attempt(entry, functools.partial(draw, entry, shown)), str):
                problems.append(drawn)
            else:
                pictures |= drawn
    return pictures, problems


def _notable_maps(
    ranked: pd.DataFrame, surveys: Mapping[ManifestRow, SearchCoverage]
) -> dict[str, bytes]:
    """Of the slides with problems, and then of those that the sets come from."""
    shown_on = set(ranked["slide"][ranked["image"] > 0])
    notable = [
        (entry.name, survey.layer_map)
        for entry, survey in sorted(surveys.items(), key=lambda each: not each[1].problems)
        if survey.layer_map and (survey.problems or entry.name in shown_on or not shown_on)
    ]
    return dict(notable[:MOST_LAYER_MAPS])


def _write_tables(output: Output, specimens: list[_Reviewable]) -> None:
    with atomic_path(output.folder / "candidates.parquet") as scratch:
        pd.concat([each.candidates for each in specimens]).to_parquet(scratch, index=False)
    cases = pd.DataFrame([each.result.model_dump(mode="json") for each in specimens])
    cases = cases[CASE_COLUMNS].assign(
        reasons=cases["reasons"].map(" | ".join),
        **cases[SECTION_COLUMNS],
        left_out=cases["left_out"].map(" | ".join),
    )
    write_atomic(output.folder / "cases.csv", csv_text(cases.round(4)))


if __name__ == "__main__":
    sys.exit(execute(HcaSearch, run, sys.argv[1:]))
