"""Runs `mucosa hca search`, which ranks each specimen's ganglion candidates for a reader."""

import functools
import sys
import time
from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from mucosa.conf.schema import HcaSearch
from mucosa.libs.hca.exports import image_name, worth_viewing, write_for_viewers
from mucosa.libs.hca.findings import Findings
from mucosa.libs.hca.model import HcaModel, load_model
from mucosa.libs.hca.pictures import LAYER_COLOURS, layer_map, layer_overlay
from mucosa.libs.hca.search import SpecimenSearch, search_specimen
from mucosa.libs.hca.specimen import SET_SIZE, SpecimenResult
from mucosa.libs.io.files import atomic_path, file_name_for, write_atomic
from mucosa.libs.io.tables import csv_text
from mucosa.libs.manifest import ManifestEntry, by_specimen, read_manifest
from mucosa.libs.reports.page import MAX_ILLUSTRATED
from mucosa.libs.reports.pictures import jpeg
from mucosa.libs.review.new_cases import search_case
from mucosa.ray_jobs.runtime.cache import CachedResult, SlideCache
from mucosa.ray_jobs.runtime.command import ALL_DONE, SOME_FAILED, execute
from mucosa.ray_jobs.runtime.console import log_result
from mucosa.ray_jobs.runtime.inputs import inputs_fingerprint, split_by_stain
from mucosa.ray_jobs.runtime.output import Output, open_output
from mucosa.ray_jobs.runtime.workers.base import Workers
from mucosa.ray_jobs.runtime.workers.start import StartWorkers, start_workers
from mucosa.ray_jobs.steps.hca import search_slides

RESULTS = ("cases.csv", "candidates.parquet", "sets", "viewers", "review")
MAX_LAYER_MAPS = 6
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
class _WrittenSpecimen:
    """Holds what the tables and the report need of a specimen whose files have been written."""

    result: SpecimenResult
    candidates: pd.DataFrame
    folder: str
    has_problems: bool
    # These are for the report, and are empty if it has no room for this specimen's pictures.
    pictures: dict[int, bytes]
    layer_maps: dict[str, bytes]


def run(config: HcaSearch, start: StartWorkers = start_workers) -> int:
    """Searches the slides, writes each specimen's results, and returns the exit status."""
    entries = read_manifest(config.data)
    identity = load_model(config.model).identity
    wanted, left_out = split_by_stain(entries)
    with (
        open_output(config, RESULTS, (inputs_fingerprint(entries), identity)) as output,
        start(output, wanted) as workers,
    ):
        model = load_model(config.model, workers.device)
        started = time.perf_counter()
        cache = SlideCache(workers, output.work, config.mpp)
        results = search_slides(cache, wanted, model, config)
        searched = dict(zip(wanted, results, strict=True))
        output.make_picture_folders("sets", "review")
        write = functools.partial(_write_specimen, config, output, workers, model, searched)
        specimens = workers.for_each(
            "Drawing the sets", write, list(enumerate(by_specimen(entries).values()))
        )

        _write_tables(output, specimens)
        for specimen in specimens:
            result = specimen.result
            score = (
                "no candidate"
                if result.top3_score is None
                else f"top three {result.top3_score:.2f}"
            )
            log_result(f"{result.specimen}: {result.status}, {score}", result.reasons)
        summary = {
            "model": model.about,
            "specimens": [
                {**specimen.result.model_dump(), "folder": f"sets/{specimen.folder}"}
                for specimen in specimens
            ],
            "left_out": left_out,
            "slides": len(results),
            "slides_reused": sum(cached.reused for cached in results),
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
    return SOME_FAILED if any(specimen.has_problems for specimen in specimens) else ALL_DONE


def _write_specimen(
    config: HcaSearch,
    output: Output,
    workers: Workers,
    model: HcaModel,
    searched: Mapping[ManifestEntry, CachedResult[Findings]],
    item: tuple[int, list[ManifestEntry]],
) -> _WrittenSpecimen:
    """Writes a specimen's sets, its files for viewers, and its case for the review room."""
    position, entries = item
    search = search_specimen(
        entries, lambda entry: searched[entry].load(), model, config, config.mpp, workers.map
    )
    viewed = worth_viewing(search.candidates, model.card.thresholds.likely)
    overviews = {}
    for number, (entry, survey) in enumerate(search.surveys.items()):
        on_slide = viewed[viewed["slide"] == entry.name]
        write_for_viewers(output.folder / "viewers", entry.name, survey, on_slide)
        if survey.maps:
            overviews[f"overview-{number}.jpg"] = jpeg(survey.maps.preview)
            overviews[f"layers-{number}.png"] = layer_overlay(survey.maps)

    specimen = entries[0].specimen
    # A specimen that is named as its case has that name only once.
    folder = file_name_for("_".join(dict.fromkeys(specimen)), specimen)
    paths = {}
    for image, picture in search.pictures.items():
        path = f"sets/{folder}/{image_name(image)}"
        write_atomic(output.folder / path, picture)
        paths[f"image-{image}.jpg"] = path
    case = search_case(entries[0], search.surveys, viewed, search.result, model, config, paths)
    case.save(output.folder, folder, overviews)

    is_illustrated = position < MAX_ILLUSTRATED
    return _WrittenSpecimen(
        result=search.result,
        candidates=search.candidates[CANDIDATE_COLUMNS],
        folder=folder,
        has_problems=search.has_problems,
        pictures=search.pictures if is_illustrated else {},
        layer_maps=_notable_maps(search) if is_illustrated else {},
    )


def _notable_maps(search: SpecimenSearch) -> dict[str, bytes]:
    """Draws the maps of the slides with problems, and then of those that the sets come from."""
    shown_on = set(search.candidates["slide"][search.candidates["image"] > 0])
    problems_first = sorted(search.surveys.items(), key=lambda item: not item[1].problems)
    notable = [
        (entry.name, survey.maps)
        for entry, survey in problems_first
        if survey.maps and (survey.problems or entry.name in shown_on or not shown_on)
    ]
    return {name: layer_map(maps) for name, maps in notable[:MAX_LAYER_MAPS]}


def _write_tables(output: Output, specimens: list[_WrittenSpecimen]) -> None:
    candidates = pd.concat([specimen.candidates for specimen in specimens])
    with atomic_path(output.folder / "candidates.parquet") as scratch:
        candidates.to_parquet(scratch, index=False)
    cases = pd.DataFrame([specimen.result.model_dump(mode="json") for specimen in specimens])
    cases = cases[CASE_COLUMNS].assign(
        reasons=cases["reasons"].map(" | ".join),
        **cases[SECTION_COLUMNS],
        left_out=cases["left_out"].map(" | ".join),
    )
    write_atomic(output.folder / "cases.csv", csv_text(cases.round(4)))


if __name__ == "__main__":
    sys.exit(execute(HcaSearch, run, sys.argv[1:]))
