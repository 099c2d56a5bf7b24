"""`mucosa eos count`"""

import functools
import sys
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from mucosa.conf.schema import EosCount
from mucosa.libs.eos.counting import Count, count_site, count_slide
from mucosa.libs.eos.detection import Detections
from mucosa.libs.eos.dossier import count_dossier
from mucosa.libs.eos.exports import density_map, peak_field, viewer_file
from mucosa.libs.eos.model import EosModel
from mucosa.libs.files import file_name_for, replacing, write_whole
from mucosa.libs.manifest import Entry, read_entries
from mucosa.libs.reports.page import MOST_ILLUSTRATED
from mucosa.libs.status import Status
from mucosa.libs.tables import csv_text
from mucosa.ray_jobs.runtime.command import ALL_DONE, SOME_FAILED, execute
from mucosa.ray_jobs.runtime.console import say_of
from mucosa.ray_jobs.runtime.detecting import Detector
from mucosa.ray_jobs.runtime.inputs import attempt, by_stain, state_of
from mucosa.ray_jobs.runtime.keeping import Kept
from mucosa.ray_jobs.runtime.output import Output, open_output
from mucosa.ray_jobs.runtime.start import StartWorkers, start_workers

RESULTS = ("counts.csv", "sites.csv", "cells.parquet", "pictures", "viewers", "review")


@dataclass(frozen=True)
class _Shown:
    count: Count
    cells: pd.DataFrame
    pictures: dict[str, bytes]


def run(config: EosCount, start: StartWorkers = start_workers) -> int:
    listed, model = read_entries(config.data), EosModel.load(config.model)
    entries, left_out = by_stain(listed)
    with (
        open_output(config, RESULTS, (state_of(listed), model.identity)) as output,
        start(output, entries) as workers,
    ):
        started = time.perf_counter()
        found = Detector(workers, output.work, config.mpp).detect(entries, model)
        output.make_picture_folders("pictures", "review")
        items = list(enumerate(zip(entries, found, strict=True)))
        slides = workers.spread(functools.partial(_show, config, output, model), items)
        counts, by_site = [each.count for each in slides], defaultdict(list)
        for entry, count in zip(entries, counts, strict=True):
            by_site[entry.specimen.case, entry.site or entry.specimen.name].append(count)
            peak = f"peak {count.peak_count} in {count.field_mm2:g} mm², {count.call}"
            say_of(
                f"{entry.name}: {count.status}, {peak if count.call else 'no count'}", count.reasons
            )
        sites = [
            {"case": case, "site": site, **dict(count_site(own))}
            for (case, site), own in by_site.items()
        ]

        _write_table(output, "counts.csv", [dict(each) for each in counts])
        _write_table(output, "sites.csv", sites)
        with replacing(output.folder / "cells.parquet") as scratch:
            pd.concat([each.cells for each in slides]).to_parquet(scratch, index=False)
        summary = {
            "model": model.about,
            "threshold": config.threshold,
            "slides": counts,
            "sites": sites,
            "left_out": left_out,
            "workers": workers.about,
            "seconds": round(time.perf_counter() - started, 3),
        }
        output.finish(summary, card=model.card, details=slides, field_mm2=config.field_mm2)
    return SOME_FAILED if any(each.status == Status.INCOMPLETE for each in counts) else ALL_DONE


def _show(
    config: EosCount,
    output: Output,
    model: EosModel,
    item: tuple[int, tuple[Entry, Kept[Detections]]],
) -> _Shown:
    position, (entry, kept) = item
    found, pictures, plain = kept.load(), {}, b""
    count, stem = count_slide(entry.name, found, config), file_name_for(entry.name)
    if found.ground.preview:
        pictures["density"] = density_map(found, count, config)
    if count.x is not None:
        drawn = attempt(entry, lambda: peak_field(entry.file(config.mpp), found, count))
        if isinstance(drawn, str):
            # A count that nobody can check is none.
            count = count_slide(entry.name, Detections.failed(drawn), config)
        else:
            plain, pictures["field"] = drawn
    for kind, picture in pictures.items():
        write_whole(output.folder / "pictures" / f"{stem}-{kind}.jpg", picture)
    unmarked = {"field.jpg": plain, "overview-0.jpg": found.ground.preview}
    count_dossier(entry, found, count, config.threshold, model).save(output.folder, stem, unmarked)
    if len(found.cells):
        write_whole(output.folder / "viewers" / f"{stem}.geojson", viewer_file(found, count))
    cells = found.cells.assign(slide=entry.name)[["slide", *found.cells]]
    return _Shown(count, cells, pictures if position < MOST_ILLUSTRATED else {})


def _write_table(output: Output, name: str, rows: Sequence[dict[str, object]]) -> None:
    table = pd.DataFrame(rows).round({"x": 1, "y": 1})
    table = table.astype(dict.fromkeys(("peak_count", "peak_count_with_doubtful"), "Int64"))
    write_whole(
        output.folder / name, csv_text(table.assign(reasons=table["reasons"].map(" | ".join)))
    )


if __name__ == "__main__":
    sys.exit(execute(EosCount, run, sys.argv[1:]))
