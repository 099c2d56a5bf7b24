"""`mucosa review export`"""

import functools
import sys

import pandas as pd

from mucosa.conf.schema import ReviewExport
from mucosa.libs.annotations import geojson_text
from mucosa.libs.errors import InputError
from mucosa.libs.io.files import file_name_for, on_disk, write_atomic
from mucosa.libs.io.tables import csv_text
from mucosa.libs.manifest import ManifestRow, read_entries
from mucosa.libs.review.database import SQLITE_FILE, Database
from mucosa.libs.review.feedback import Feedback, gather_feedback
from mucosa.ray_jobs.runtime.command import ALL_DONE, SOME_FAILED, execute
from mucosa.ray_jobs.runtime.console import log_lines
from mucosa.ray_jobs.runtime.inputs import inputs_fingerprint
from mucosa.ray_jobs.runtime.output import Output, open_output


def run(config: ReviewExport) -> int:
    server = on_disk(config.data, "data")
    if not (config.database or (server / SQLITE_FILE).exists()):
        raise InputError(f"{server} has no {SQLITE_FILE}; give the server's out=, or its database=")
    (database := Database.of(server, config.database)).migrate()
    if not (marked := gather_feedback(database)):
        raise InputError("no reviewer has marked a cell or an area of a ganglion search yet")
    earlier = read_entries(config.also) if config.also else []
    inputs = (
        [(each.sheet, geojson_text(each.shapes)) for each in marked],
        inputs_fingerprint(earlier),
    )
    with open_output(config, ("manifest.csv", "annotations"), inputs) as output:
        rows, problems = {str(entry.path): _earlier_row(entry) for entry in earlier}, []
        for each in marked:
            try:
                if each.sheet.path in rows:
                    raise InputError(f"{each.sheet.name} keeps the annotations that also= gives it")
                rows[each.sheet.path] = _reviewed_row(each, output)
            except InputError as error:
                problems.append(str(error))
                log_lines(problems[-1])
        write_atomic(output.folder / "manifest.csv", csv_text(pd.DataFrame(list(rows.values()))))
        shapes = {
            each.sheet.name: pd.Series([s.label for s in each.shapes]).value_counts().to_dict()
            for each in marked
        }
        output.finish({"shapes": shapes, "problems": problems})
    return SOME_FAILED if problems else ALL_DONE


def _earlier_row(entry: ManifestRow) -> dict[str, object]:
    columns = "path", "patient", "mpp", "annotations", "age", "scanner", "stain", "split"
    return {
        **dict(zip(columns, map(functools.partial(getattr, entry), columns), strict=True)),
        "complete": "yes" if entry.complete else "no",
    }


def _reviewed_row(feedback: Feedback, output: Output) -> dict[str, object]:
    sheet, dossier = feedback.sheet, feedback.dossier
    name = f"annotations/{file_name_for(sheet.file().path.name, sheet.path)}.geojson"
    write_atomic(output.folder / name, geojson_text(feedback.shapes, sheet.origin))
    return {
        **sheet.model_dump(include={"path", "mpp", "scanner"}),
        **dossier.model_dump(include={"patient", "age"}),
        "annotations": name,
    }


if __name__ == "__main__":
    sys.exit(execute(ReviewExport, run, sys.argv[1:]))
