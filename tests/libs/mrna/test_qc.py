import re

import numpy as np
import pytest

from mucosa.libs.errors import InputError
from mucosa.libs.mrna.formats.rcc import parse_rcc
from mucosa.libs.mrna.qc import check_lanes, resolve_reference
from mucosa.libs.mrna.settings import Normalisation


def checked(rcc, changed, code_sets=(), **keys):
    lanes = {name: parse_rcc(name, rcc) for name in "abcdefgh"} | {"x": parse_rcc("x", changed)}
    settings = Normalisation(**keys)
    return check_lanes(
        lanes, *resolve_reference(lanes, settings, code_sets), settings.qc, code_sets
    )


def scaled(rcc, rows, factor):
    return re.sub(
        rf"((?:{rows}).*,)(\d+)", lambda row: f"{row[1]}{round(int(row[2]) * factor)}", rcc
    )


@pytest.mark.parametrize(
    ("change", "cause", "is_the_papers"),
    [
        (lambda rcc: scaled(rcc, "Positive|Negative", 0.2), "positive-control factor", True),
        (lambda rcc: scaled(rcc, "Housekeeping", 0.05), "housekeeping factor", True),
        (lambda rcc: scaled(rcc, "Housekeeping,TBP", 0), "the housekeeper TBP is zero", True),
        (lambda rcc: scaled(rcc, "Housekeeping,TBP", 0.025), "TBP reads", False),
        (lambda rcc: rcc.replace("FovCounted,550", "FovCounted,400"), "fields counted", False),
        (lambda rcc: rcc.replace("Density,0.6", "Density,2.3"), "over 2.25", False),
        (
            lambda rcc: rcc.replace("Density,0.6", "Density,2\nScannerID,1609P0140"),
            "over 1.8",
            False,
        ),
        (lambda rcc: scaled(rcc, "Positive,POS_B", 0.05), "R²", False),
        (lambda rcc: scaled(rcc, "Negative", 15), "POS_E", False),
    ],
)
def test_each_check_fails_a_lane_with_its_reason(rcc, change, cause, is_the_papers):
    (problem,) = checked(rcc, change(rcc)).problems
    assert problem.startswith("x fails QC") and cause in problem
    assert checked(rcc, change(rcc), qc="paper").checks["x"].passed != is_the_papers
    assert checked(rcc, change(rcc), qc="none").checks["x"].passed


def test_a_cohort_with_too_little_rna_fails_the_vendors_floor(rcc):
    faint = scaled(scaled(rcc, "Housekeeping", 0.02), "Negative", 0)
    lanes = {"a": parse_rcc("a", faint)}
    result = check_lanes(lanes, *resolve_reference(lanes, Normalisation()), "all")
    assert "geometric mean" in result.problems[0] and "under 32" in result.problems[0]


def test_a_lane_of_another_code_set_or_without_a_probe_is_named(rcc):
    other = rcc.replace("Simulated_EoE", "Lot2")
    assert (
        "x is from code set Lot2, not Simulated_EoE" in checked(rcc, other, qc="none").problems[0]
    )
    assert not checked(rcc, other, ["Lot2"]).problems
    assert checked(rcc, re.sub(".*IGHE.*\n", "", rcc)).problems == ["x lacks the probe IGHE"]
    with pytest.raises(InputError, match=r"mix code sets: Simulated_EoE \(a\), Lot2 \(x\)"):
        resolve_reference({"a": parse_rcc("a", rcc), "x": parse_rcc("x", other)}, Normalisation())


def test_named_housekeepers_are_the_ones_used(rcc):
    result = checked(
        rcc, scaled(rcc, "Endogenous,CCL26", 3), housekeepers=["ccl26"], reference_level=100
    )
    values = result.reference.normalise(np.array(list(result.counts.values())), result.panel)
    np.testing.assert_allclose(values[:, result.panel.genes.index("CCL26")], 100)
    with pytest.raises(InputError, match="names B2M, which is not among"):
        checked(rcc, rcc, housekeepers=["ACTB", "B2M"])


def test_the_order_of_rows_does_not_matter(rcc):
    head, rows, tail = re.split(r"(?<=Accession,Count\r\n)|(?=</Code_Summary>)", rcc)
    result = checked(rcc, head + "".join(reversed(rows.splitlines(keepends=True))) + tail)
    np.testing.assert_array_equal(result.counts["x"], result.counts["a"])
