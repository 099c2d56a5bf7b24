"""Implements `mucosa mrna normalize`."""

import sys

import numpy as np
import pandas as pd

from mucosa.conf.schema import MrnaNormalize
from mucosa.libs.io.files import write_atomic
from mucosa.libs.io.tables import csv_text
from mucosa.libs.mrna.qc import check_lanes, resolve_reference
from mucosa.libs.mrna.sources import read_source
from mucosa.ray_jobs.runtime.command import ALL_DONE, SOME_FAILED, execute
from mucosa.ray_jobs.runtime.console import log_lines
from mucosa.ray_jobs.runtime.output import open_output


def run(config: MrnaNormalize) -> int:
    """Writes the normalised counts and the QC table, and returns the exit status."""
    source = read_source(config.data)
    panel, reference = resolve_reference(source.lanes, config, config.code_sets)
    checked = check_lanes(source.lanes, panel, reference, config.qc, config.code_sets)
    with open_output(config, ("normalized.csv", "qc.csv"), source.fingerprint) as output:
        values = reference.normalise(np.array(list(checked.counts.values())), panel)
        table = pd.DataFrame(
            values.T.round(4), pd.Index(panel.genes, name="Name"), list(checked.counts)
        )
        write_atomic(output.folder / "normalized.csv", csv_text(table.reset_index()))
        checks = list(checked.checks.values())
        write_atomic(output.folder / "qc.csv", csv_text(pd.DataFrame(map(dict, checks))))
        passed = f"{sum(check.passed for check in checks)} of {len(checks)} lanes passed"
        log_lines(*checked.problems, passed)
        summary = {
            "code_set": panel.code_set,
            "housekeepers": panel.housekeepers,
            "reference": reference,
            "lanes": checks,
            "problems": checked.problems,
        }
        output.finish(summary)
    return SOME_FAILED if checked.problems else ALL_DONE


if __name__ == "__main__":
    sys.exit(execute(MrnaNormalize, run, sys.argv[1:]))
