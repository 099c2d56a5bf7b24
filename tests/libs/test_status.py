import pytest

from mucosa.libs.errors import explain
from mucosa.libs.status import SlideCoverage, conclude

SOUND = SlideCoverage()
FAILED = SlideCoverage.failed("cut")
BLANK = SlideCoverage(blank=True, problems=["blank"])
BLURRED = SlideCoverage(problems=["blurred"])


@pytest.mark.parametrize(
    ("slides", "shortfalls", "status", "reasons"),
    [
        ([SOUND, SOUND], [], "ok", []),
        ([SOUND], ["thin"], "inadequate", ["thin"]),
        ([], ["thin"], "inadequate", ["it has no H&E slide"]),
        ([BLANK], ["thin"], "inadequate", ["blank"]),
        ([SOUND, BLANK], [], "incomplete", ["blank"]),
        ([BLURRED], ["thin"], "incomplete", ["blurred", "thin"]),
        ([FAILED], ["thin"], "incomplete", ["cut"]),
    ],
)
def test_only_slides_that_were_judged_whole_are_ok(slides, shortfalls, status, reasons):
    assert conclude(slides, shortfalls) == (status, reasons)


def test_a_fault_in_the_code_is_logged_and_not_blamed_on_the_slide(caplog):
    assert explain(KeyError("x"), "a.svs").startswith("Mucosa itself failed on a.svs")
    assert caplog.records[0].exc_info[0] is KeyError
