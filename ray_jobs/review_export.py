"""Runs `mucosa review export`, which turns reviewers' marks into training annotations."""

import sys

import pandas as pd

from mucosa.conf.schema import ReviewExport
from mucosa.libs.annotations import geojson_text
from mucosa.libs.errors import InputError
from mucosa.libs.io.files import file_name_for, to_local_path, write_atomic
from mucosa.libs.io.tables import csv_text
from mucosa.libs.manifest import ManifestEntry, read_manifest
from mucosa.libs.review.database import SQLITE_FILE, Database
from mucosa.libs.review.feedback import Feedback, gather_feedback
from mucosa.ray_jobs.runtime.command import ALL_DONE, SOME_FAILED, execute
from mucosa.ray_jobs.runtime.console import log_lines
from mucosa.ray_jobs.runtime.inputs import inputs_fingerprint
from mucosa.ray_jobs.runtime.output import Output, open_output


def run(config: ReviewExport) -> int:
    """Writes a GeoJSON file for each marked slide and a manifest, and returns the exit status."""
    server_folder = to_local_path(config.data, "data")
    if not (config.database or (server_folder / SQLITE_FILE).exists()):
        raise InputError(
            f"{server_folder} has no {SQLITE_FILE}; give the server's out=, or its database="
        )
    database = Database.of(server_folder, config.database)
    database.migrate()
    marked = gather_feedback(database)
    if not marked:
        raise InputError("no reviewer has marked a cell or an area of a ganglion search yet")
    earlier = read_manifest(config.also) if config.also else []
    inputs = (
        [(feedback.slide, geojson_text(feedback.shapes)) for feedback in marked],
        inputs_fingerprint(earlier),
    )
    with open_output(config, ("manifest.csv", "annotations"), inputs) as output:
        rows = {str(entry.path): _earlier_row(entry) for entry in earlier}
        problems = []
        for feedback in marked:
            slide = feedback.slide
            try:
                if slide.path in rows:
                    raise InputError(f"{slide.name} keeps the annotations that also= gives it")
                rows[slide.path] = _export_slide(feedback, output)
            except InputError as error:
                problems.append(str(error))
                log_lines(str(error))
        write_atomic(output.folder / "manifest.csv", csv_text(pd.DataFrame(list(rows.values()))))
        shape_counts = {}
        for feedback in marked:
            labels = pd.Series([shape.label for shape in feedback.shapes])
            shape_counts[feedback.slide.name] = labels.value_counts().to_dict()
        output.finish({"shapes": shape_counts, "problems": problems})
    return SOME_FAILED if problems else ALL_DONE


def _earlier_row(entry: ManifestEntry) -> dict[str, object]:
    """Returns the new manifest's row for a slide that `also=` lists."""
    columns = "path", "patient", "mpp", "annotations", "age", "scanner", "stain", "split"
    return {
        **{column: getattr(entry, column) for column in columns},
        "complete": "yes" if entry.complete else "no",
    }


def _export_slide(feedback: Feedback, output: Output) -> dict[str, object]:
    """Writes a marked slide's annotations, and returns its row of the new manifest."""
    slide = feedback.slide
    name = f"annotations/{file_name_for(slide.file().path.name, slide.path)}.geojson"
    write_atomic(output.folder / name, geojson_text(feedback.shapes, slide.origin))
    return {
        **slide.model_dump(include={"path", "mpp", "scanner"}),
        **feedback.case.model_dump(include={"patient", "age"}),
        "annotations": name,
    }


if __name__ == "__main__":
    sys.exit(execute(ReviewExport, run, sys.argv[1:]))
