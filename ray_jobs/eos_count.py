"""`mucosa eos count`"""

import functools
import sys
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from mucosa.conf.schema import EosCount
from mucosa.libs.eos.counting import Count, count_site, count_slide
from mucosa.libs.eos.detection import CountCoverage, Detections
from mucosa.libs.eos.exports import density_map, peak_field, viewer_file
from mucosa.libs.eos.model import EosModel
from mucosa.libs.io.files import atomic_path, file_name_for, write_atomic
from mucosa.libs.io.tables import csv_text
from mucosa.libs.manifest import ManifestRow, left_out_of, read_entries
from mucosa.libs.reports.page import MOST_ILLUSTRATED
from mucosa.libs.review.case import count_case
from mucosa.libs.status import Status, conclude
from mucosa.ray_jobs.runtime.cache import CachedResult
from mucosa.ray_jobs.runtime.command import ALL_DONE, SOME_FAILED, execute
from mucosa.ray_jobs.runtime.console import log_result
from mucosa.ray_jobs.runtime.inputs import attempt, by_stain, inputs_fingerprint
from mucosa.ray_jobs.runtime.output import Output, open_output
from mucosa.ray_jobs.runtime.workers.start import StartWorkers, start_workers
from mucosa.ray_jobs.steps.eos import Detector

RESULTS = ("counts.csv", "sites.csv", "cells.parquet", "pictures", "viewers", "review")
CELL_COLUMNS = ["slide", "x", "y", "score", "layer", "sure"]


class _Slide(NamedTuple):
    position: int
    entry: ManifestRow
    kept: CachedResult[Detections]
    # Notes on the other stains of its site.
    left_out: list[str]


@dataclass(frozen=True)
class _Shown:
    count: Count
    cells: pd.DataFrame
    pictures: dict[str, bytes]


def run(config: EosCount, start: StartWorkers = start_workers) -> int:
    listed, model = read_entries(config.data), EosModel.load(config.model)
    entries, left_out = by_stain(listed)
    with (
        open_output(config, RESULTS, (inputs_fingerprint(listed), model.identity)) as output,
        start(output, entries) as workers,
    ):
        started = time.perf_counter()
        found = Detector(workers, output.work, config.mpp).detect(entries, model)
        output.make_picture_folders("pictures", "review")
        by_site = defaultdict(list)
        for entry in listed:
            by_site[_site_of(entry)].append(entry)
        others = {site: left_out_of(own) for site, own in by_site.items()}
        items = [
            _Slide(position, entry, kept, others[_site_of(entry)])
            for position, (entry, kept) in enumerate(zip(entries, found, strict=True))
        ]
        slides = workers.map(functools.partial(_show, config, output, model), items)
        counts = {entry: each.count for entry, each in zip(entries, slides, strict=True)}
        for entry, count in counts.items():
            peak = f"peak {count.peak_count} in {count.field_mm2:g} mm², {count.call}"
            log_result(
                f"{entry.name}: {count.status}, {peak if count.call else 'no count'}", count.reasons
            )
        status, reasons = conclude([])
        uncounted = [Count(slide="", status=status, field_mm2=config.field_mm2, reasons=reasons)]
        sites = [
            {
                "case": case,
                "site": site,
                **dict(count_site([counts[each] for each in own if each in counts] or uncounted)),
                "visit": visit,
                "left_out": others[case, visit, site],
            }
            for (case, visit, site), own in by_site.items()
        ]

        _write_table(output, "counts.csv", [dict(each) for each in counts.values()])
        _write_table(output, "sites.csv", sites)
        with atomic_path(output.folder / "cells.parquet") as scratch:
            tables = [each.cells for each in slides] or [_cells(Detections(CountCoverage()), "")]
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
    failed = any(each.status == Status.INCOMPLETE for each in counts.values())
    return SOME_FAILED if failed or not counts else ALL_DONE


def _site_of(entry: ManifestRow) -> tuple[str, str, str]:
    return entry.specimen.case, entry.visit, entry.site or entry.specimen.name


def _show(config: EosCount, output: Output, model: EosModel, slide: _Slide) -> _Shown:
    position, entry, kept, left_out = slide
    found, pictures, plain = kept.load(), {}, b""
    count, stem = count_slide(entry.name, found, config), file_name_for(entry.name)
    if found.coverage.read:
        pictures["density"] = density_map(found, count, config)
    if count.x is not None:
        file = entry.file(config.mpp, found.coverage.fingerprint)
        drawn = attempt(entry, lambda: file.unchanged(peak_field(file, found, count)))
        if isinstance(drawn, str):
            # A count that nobody can check is none.
            count = count_slide(entry.name, Detections.failed(drawn), config)
        else:
            plain, pictures["field"] = drawn
    for kind, picture in pictures.items():
        write_atomic(output.folder / "pictures" / f"{stem}-{kind}.jpg", picture)
    unmarked = {"field.jpg": plain, "overview-0.jpg": found.coverage.preview}
    dossier = count_case(entry, found, count, config.threshold, model, left_out)
    dossier.save(output.folder, stem, unmarked)
    if len(found.cells):
        write_atomic(output.folder / "viewers" / f"{stem}.geojson", viewer_file(found, count))
    return _Shown(count, _cells(found, entry.name), pictures if position < MOST_ILLUSTRATED else {})


def _cells(found: Detections, slide: str) -> pd.DataFrame:
    return found.cells.assign(slide=slide)[CELL_COLUMNS]


def _write_table(output: Output, name: str, rows: Sequence[dict[str, object]]) -> None:
    table = pd.DataFrame(rows, columns=None if rows else list(Count.model_fields))
    table = table.astype(dict.fromkeys(("peak_count", "peak_count_with_doubtful"), "Int64"))
    lists = {each: table[each].map(" | ".join) for each in ("reasons", "left_out") if each in table}
    write_atomic(output.folder / name, csv_text(table.round({"x": 1, "y": 1}).assign(**lists)))


if __name__ == "__main__":
    sys.exit(execute(EosCount, run, sys.argv[1:]))
