"""Checks that the results and the review database of d2c35fa open whole."""

import base64
import json

import pytest
from sqlalchemy import exc, select, text

from mucosa.libs.eos.exports import field_frame
from mucosa.libs.errors import InputError
from mucosa.libs.hca.rules import Outcome
from mucosa.libs.review.case_store import add_run, load_case
from mucosa.libs.review.database import Database
from mucosa.libs.review.feedback import gather_feedback
from mucosa.libs.review.marks import counted_cells, current_marks
from mucosa.libs.review.reading import Adequacy, Reading
from mucosa.libs.review.report import case_report
from mucosa.libs.review.study import reader_study
from mucosa.libs.review.tables import Picture, User
from mucosa.libs.review.worklist import worklist

SEARCH_ID = 1
COUNT_ID = 2
RUNS = {SEARCH_ID: "search", COUNT_ID: "count"}
# These are the identities that the starters had in that release.
IDENTITIES = {SEARCH_ID: "35a4453108774c00bb5c", COUNT_ID: "8b02f84aa49911fa7333"}
COMMENT = "stored by the first release"


def open_database(folder):
    database = Database.of(folder, None)
    database.migrate()
    return database


def user_named(database, name):
    with database.session() as session:
        return session.scalars(select(User).filter_by(name=name)).one()


def written_case(run):
    (file,) = run.glob("review/*/dossier.json")
    return json.loads(file.read_bytes())


def written_pictures(run):
    return {name: (run / path).read_bytes() for name, path in written_case(run)["pictures"].items()}


def assert_opens_whole(database, case_id, run):
    case = load_case(database, case_id)
    assert json.loads(case.model_dump_json(exclude_unset=True)) == written_case(run)
    with database.session() as session:
        rows = session.scalars(select(Picture).filter_by(case_id=case_id))
        assert {row.name: row.content for row in rows} == written_pictures(run)


@pytest.fixture
def database(release):
    return open_database(release / "server")


def test_its_results_can_be_added_to_a_new_database(release, tmp_path):
    database = open_database(tmp_path)
    for case_id, run in RUNS.items():
        assert add_run(database, release / run, run) == [case_id]
        assert_opens_whole(database, case_id, release / run)


def test_its_cases_open_with_every_field_and_picture(release, database):
    for case_id, run in RUNS.items():
        assert_opens_whole(database, case_id, release / run)


def test_its_database_knows_its_runs_again(release, database):
    for case_id, run in RUNS.items():
        assert add_run(database, release / run, run) == [case_id]


def test_its_signed_reading_stays_signed(database):
    expert = user_named(database, "expert 1")
    case = load_case(database, SEARCH_ID)
    with database.session() as session:
        reading = Reading(session, SEARCH_ID, case, expert)
        assert reading.scores == [5] + [None] * (case.result.sets - 1)
        assert reading.conclusion.outcome == reading.outcome("safe") == Outcome.PRESENT
        assert reading.conclusion.comment == COMMENT
        assert [item.outcome for item in worklist(session, expert)] == [Outcome.PRESENT, None]
        with pytest.raises(InputError, match="is signed"):
            reading.score(1, 1, seconds=1)
    with pytest.raises(exc.DBAPIError, match="never changed"), database.session() as session:
        session.execute(text("DELETE FROM conclusions"))
    (reader,) = reader_study(database).readers
    assert (reader.name, reader.median_seconds) == ("expert 1", 6)


def test_its_marks_still_count(database):
    expert = user_named(database, "expert 1")
    case = load_case(database, COUNT_ID)
    with database.session() as session:
        marks = current_marks(session, COUNT_ID, expert.id, case)
    assert [(mark.kind, mark.x, mark.y) for mark in marks] == [("cell", 700, 700)]
    assert len(counted_cells(case, marks)) == case.count.peak_count + 1
    (feedback,) = gather_feedback(database)
    assert [shape.label for shape in feedback.shapes] == ["Ganglion cell"]


@pytest.mark.parametrize(
    ("case_id", "phrases", "pictures"),
    [
        (
            SEARCH_ID,
            ["Ganglion cells present", "Read by expert 1 (expert)", COMMENT],
            ["image-1.jpg", "image-2.jpg", "image-3.jpg", "overview-0.jpg"],
        ),
        (COUNT_ID, ["in 0.3 mm²", "expert 1, in the same field"], ["field.jpg", "overview-0.jpg"]),
    ],
)
def test_its_reports_show_what_was_signed(release, database, case_id, phrases, pictures):
    contents = written_pictures(release / RUNS[case_id])
    for viewer in ("expert 1", "admin"):
        report = case_report(database, case_id, user_named(database, viewer))
        assert f"model {IDENTITIES[case_id]}" in report
        assert [phrase for phrase in phrases if phrase not in report] == []
        assert all(base64.b64encode(contents[name]).decode() in report for name in pictures)


def test_its_unsigned_reading_can_be_finished(simulated_release):
    database = open_database(simulated_release / "server")
    reader = user_named(database, "reader 1")
    case = load_case(database, SEARCH_ID)
    with database.session() as session:
        reading = Reading(session, SEARCH_ID, case, reader)
        assert reading.scores == [2, None, None]
        reading.score(2, 1, seconds=1)
        reading.score(3, 1, seconds=1)
        assert reading.outcome("paper") == Outcome.ABSENT
        # The stored card says that the model saw no infant, so a non-expert cannot say "absent".
        reading.conclude("safe", Adequacy.ADEQUATE, "", seconds=1)
    assert "Doubt: for an expert" in case_report(database, SEARCH_ID, reader)


def test_its_picture_of_the_peak_field_keeps_its_frame(simulated_release):
    """The frame is not stored, so a change to it would draw old cases' cells in the wrong place."""
    case = load_case(open_database(simulated_release / "server"), COUNT_ID)
    box, mpp = field_frame((case.count.x, case.count.y), case.count.field_mm2, case.slides[0].mpp)
    assert tuple(box) == (-136, -147, 1400, 1400)
    assert mpp == pytest.approx(0.4671705)
