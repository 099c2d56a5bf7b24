"""Implements `mucosa slides inspect`, which checks slides before a job is run on them."""

import os
import sys
from functools import partial
from pathlib import Path

import pandas as pd

from mucosa.conf.schema import SlidesInspect
from mucosa.libs.io import tables
from mucosa.libs.io.files import Location, write_atomic
from mucosa.libs.io.name_pattern import compile_pattern
from mucosa.libs.manifest import ManifestEntry, read_manifest
from mucosa.libs.reports.page import MAX_ILLUSTRATED
from mucosa.libs.slides.preflight import Preflight, inspect
from mucosa.ray_jobs.runtime.command import ALL_DONE, SOME_FAILED, execute
from mucosa.ray_jobs.runtime.console import log_result
from mucosa.ray_jobs.runtime.inputs import attempt, inputs_fingerprint, split_by_stain
from mucosa.ray_jobs.runtime.output import open_output
from mucosa.ray_jobs.runtime.workers.start import start_workers


def run(config: SlidesInspect) -> int:
    """Inspects each slide, writes the report and any draft manifest, and returns the status."""
    entries = read_manifest(config.data)
    pattern = compile_pattern(config.pattern) if config.pattern else None
    drafts_manifest = pattern is not None or Path(config.data).suffix.lower() not in tables.SUFFIXES
    wanted, left_out = split_by_stain(entries)
    with (
        open_output(
            config, ["manifest.csv"] if drafts_manifest else [], inputs_fingerprint(entries)
        ) as output,
        start_workers(output, wanted) as workers,
    ):

        def per_item(item: tuple[int, ManifestEntry]) -> Preflight:
            position, entry = item
            work = partial(inspect, every_tile=config.every_tile)
            outcome = attempt(entry, lambda: workers.map(work, [entry.file(config.mpp)])[0])
            report = Preflight(problems=[outcome]) if isinstance(outcome, str) else outcome
            if pattern and not pattern.fullmatch(entry.name):
                report.problems.append(f"{entry.name} does not match {config.pattern}")
            if position >= 4 * MAX_ILLUSTRATED and not report.problems:
                report.preview = b""
            return report

        inspected = workers.for_each("Inspecting", per_item, list(enumerate(wanted)))
        reports = dict(zip(wanted, inspected, strict=True))
        for entry, report in reports.items():
            facts = (
                f"{report.format}, {report.width} × {report.height} px"
                if report.format
                else "unreadable"
            )
            scale = f", {report.mpp:.4g} µm/px" if report.mpp else ""
            tissue = f", {report.tissue_mm2:.1f} mm² of tissue" if report.tissue_mm2 else ""
            log_result(f"{entry.name}: {facts}{scale}{tissue}", report.problems)
        if drafts_manifest:
            rows = []
            for entry, report in reports.items():
                match = pattern.fullmatch(entry.name) if pattern else None
                from_name = match.groupdict() if match else {}
                path = _manifest_path(output.folder, entry)
                rows.append({"path": path, **from_name, "mpp": report.mpp})
            write_atomic(output.folder / "manifest.csv", tables.csv_text(pd.DataFrame(rows)))
        slides = {entry.name: report for entry, report in reports.items()}
        output.finish({"slides": slides, "left_out": left_out})
    return SOME_FAILED if any(report.problems for report in reports.values()) else ALL_DONE


def _manifest_path(folder: Location, entry: ManifestEntry) -> str:
    """Returns the slide's path relative to `folder` if both are on disk, or else its URL."""
    if isinstance(entry.path, Path) and isinstance(folder, Path):
        return Path(os.path.relpath(entry.path, folder)).as_posix()
    return entry.path.as_uri() if isinstance(entry.path, Path) else str(entry.path)


if __name__ == "__main__":
    sys.exit(execute(SlidesInspect, run, sys.argv[1:]))
