"""Runs `mucosa eos count`, which finds the peak eosinophil count of each slide and site."""

import functools
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from mucosa.conf.schema import EosCount
from mucosa.libs.eos.counting import Count, count_slide
from mucosa.libs.eos.detection import CountCoverage, Detections
from mucosa.libs.eos.exports import density_map, overview, peak_field, viewer_file
from mucosa.libs.eos.model import EosModel
from mucosa.libs.eos.sites import SiteCount, by_site, pool_by_site
from mucosa.libs.io.files import atomic_path, file_name_for, write_atomic
from mucosa.libs.io.tables import csv_text
from mucosa.libs.manifest import ManifestEntry, other_stain_notes, read_manifest
from mucosa.libs.reports.page import MAX_ILLUSTRATED
from mucosa.libs.reports.pictures import jpeg
from mucosa.libs.review.new_cases import count_case
from mucosa.libs.status import Status
from mucosa.ray_jobs.runtime.cache import CachedResult, SlideCache
from mucosa.ray_jobs.runtime.command import ALL_DONE, SOME_FAILED, execute
from mucosa.ray_jobs.runtime.console import log_result
from mucosa.ray_jobs.runtime.inputs import attempt, inputs_fingerprint, split_by_stain
from mucosa.ray_jobs.runtime.output import Output, open_output
from mucosa.ray_jobs.runtime.workers.start import StartWorkers, start_workers
from mucosa.ray_jobs.steps.eos import detect_slides

RESULTS = ("counts.csv", "sites.csv", "cells.parquet", "pictures", "viewers", "review")
CELL_COLUMNS = ["slide", "x", "y", "score", "layer", "sure"]


class _Slide(NamedTuple):
    position: int
    entry: ManifestEntry
    cached: CachedResult[Detections]
    # These are the notes on its site's slides of another stain.
    left_out: list[str]


@dataclass(frozen=True)
class _SlideResult:
    count: Count
    cells: pd.DataFrame
    pictures: dict[str, bytes]


def run(config: EosCount, start: StartWorkers = start_workers) -> int:
    """Counts the slides, writes the tables and the report, and returns the exit status."""
    listed = read_manifest(config.data)
    model = EosModel.load(config.model)
    entries, left_out = split_by_stain(listed)
    with (
        open_output(config, RESULTS, (inputs_fingerprint(listed), model.identity)) as output,
        start(output, entries) as workers,
    ):
        started = time.perf_counter()
        cached = detect_slides(SlideCache(workers, output.work, config.mpp), entries, model)
        output.make_picture_folders("pictures", "review")
        site_notes: dict[ManifestEntry, list[str]] = {}
        for site_entries in by_site(listed).values():
            site_notes |= dict.fromkeys(site_entries, other_stain_notes(site_entries))
        items = [
            _Slide(position, entry, result, site_notes[entry])
            for position, (entry, result) in enumerate(zip(entries, cached, strict=True))
        ]
        slides = workers.map(functools.partial(_count_and_export, config, output, model), items)
        counts = {entry: slide.count for entry, slide in zip(entries, slides, strict=True)}
        for entry, count in counts.items():
            peak = f"peak {count.peak_count} in {count.field_mm2:g} mm², {count.call}"
            log_result(
                f"{entry.name}: {count.status}, {peak if count.call else 'no count'}", count.reasons
            )
        sites = [_site_row(site) for site in pool_by_site(listed, counts.__getitem__, config)]

        _write_table(output, "counts.csv", [dict(count) for count in counts.values()])
        _write_table(output, "sites.csv", sites)
        with atomic_path(output.folder / "cells.parquet") as scratch:
            tables = [slide.cells for slide in slides] or [_cells(Detections(CountCoverage()), "")]
            pd.concat(tables).to_parquet(scratch, index=False)
        summary = {
            "model": model.about,
            "threshold": config.threshold,
            "slides": list(counts.values()),
            "sites": sites,
            "left_out": left_out,
            "workers": workers.about,
            "seconds": round(time.perf_counter() - started, 3),
        }
        output.finish(summary, card=model.card, details=slides, field_mm2=config.field_mm2)
    failed = any(count.status == Status.INCOMPLETE for count in counts.values())
    return SOME_FAILED if failed or not counts else ALL_DONE


def _site_row(counted: SiteCount) -> dict[str, object]:
    return {
        "case": counted.site.case,
        "site": counted.site.name,
        **dict(counted.peak),
        "visit": counted.site.visit,
        "left_out": counted.left_out,
    }


def _count_and_export(
    config: EosCount, output: Output, model: EosModel, slide: _Slide
) -> _SlideResult:
    """Counts one slide, and writes its pictures, its review case and its viewer file."""
    entry = slide.entry
    detections = slide.cached.load()
    count = count_slide(entry.name, detections, config)
    pictures = {}
    unmarked = {"field.jpg": b"", "overview-0.jpg": b""}
    if detections.coverage.read:
        pictures["density"] = density_map(detections, count, config)
        unmarked["overview-0.jpg"] = jpeg(overview(detections))
    if count.x is not None:
        file = entry.file(config.mpp, detections.coverage.fingerprint)
        drawn = attempt(entry, lambda: file.require_unchanged(peak_field(file, detections, count)))
        if isinstance(drawn, str):
            # Nobody can check a count without the picture of its field, so it is withdrawn.
            count = count_slide(entry.name, Detections.failed(drawn), config)
        else:
            unmarked["field.jpg"], pictures["field"] = drawn

    stem = file_name_for(entry.name)
    for kind, picture in pictures.items():
        write_atomic(output.folder / "pictures" / f"{stem}-{kind}.jpg", picture)
    case = count_case(entry, detections, count, config.threshold, model, slide.left_out)
    case.save(output.folder, stem, unmarked)
    if len(detections.cells):
        write_atomic(output.folder / "viewers" / f"{stem}.geojson", viewer_file(detections, count))
    illustrated = slide.position < MAX_ILLUSTRATED
    return _SlideResult(count, _cells(detections, entry.name), pictures if illustrated else {})


def _cells(detections: Detections, slide: str) -> pd.DataFrame:
    return detections.cells.assign(slide=slide)[CELL_COLUMNS]


def _write_table(output: Output, name: str, rows: Sequence[dict[str, object]]) -> None:
    table = pd.DataFrame(rows, columns=None if rows else list(Count.model_fields))
    table = table.astype(dict.fromkeys(("peak_count", "peak_count_with_doubtful"), "Int64"))
    joined = {
        column: table[column].map(" | ".join)
        for column in ("reasons", "left_out")
        if column in table
    }
    write_atomic(output.folder / name, csv_text(table.round({"x": 1, "y": 1}).assign(**joined)))


if __name__ == "__main__":
    sys.exit(execute(EosCount, run, sys.argv[1:]))
