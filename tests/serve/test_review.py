"""Tests the review room's API without Ray, on both databases."""

import shutil
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
import simplejpeg
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from fastapi.testclient import TestClient
from sqlalchemy import exc, select, text

from mucosa.conf.server import ServerSettings
from mucosa.libs.cells.labels import read_labels
from mucosa.libs.errors import InputError
from mucosa.libs.hca.anatomy import BOWEL
from mucosa.libs.manifest import read_manifest
from mucosa.libs.review.tables import Row, SetScore
from mucosa.libs.slides import Box, open_slide
from mucosa.serve.api.routes import make_api
from mucosa.serve.context import ServerContext
from tests.helpers import difference, run_job, spoil_tile

CELLS = "/cases/1"
BARE = "/cases/2"
LOST = "/cases/3"
ADEQUATE = "one specimen, and adequate"


class Room:
    def __init__(self, out, **settings):
        self.settings = ServerSettings(out=str(out), **settings)
        self.context = ServerContext.prepare(self.settings)
        self.api = make_api(self.context, {})
        self.admin = self.client((out / "admin.token").read_text().strip())

    def client(self, token):
        return TestClient(self.api, headers={"authorization": f"Bearer {token}"})

    def user(self, name, role="reader"):
        return self.client(
            self.admin.post("/users", json={"name": name, "role": role}).json()["token"]
        )


@pytest.fixture(params=["sqlite", "postgresql"])
def room(request, demo, searched, tmp_path):
    url = request.getfixturevalue("new_postgres_database")() if request.param != "sqlite" else None
    runs = str(searched), str(demo / "eos-count")
    return Room(tmp_path / "server", database=url, runs=runs, roots=(str(demo), str(tmp_path)))


def read(client, case, scores, **signing):
    for number, score in enumerate(scores, 1):
        client.post(
            f"{case}/scores", json={"set_number": number, "score": score, "seconds": 2}
        ).raise_for_status()
    return client.post(f"{case}/conclusion", json={"seconds": 1, **signing})


def test_the_migrations_make_the_tables_and_a_later_format_is_refused(room):
    with room.context.database.session() as session:
        assert (
            compare_metadata(MigrationContext.configure(session.connection()), Row.metadata) == []
        )
        session.execute(text("UPDATE alembic_version SET version_num = '99'"))
    with pytest.raises(InputError, match="later release"):
        room.context.database.migrate()


def test_absent_takes_every_set_and_an_adequate_specimen(room):
    expert = room.user("E", "expert")
    other = room.user("F", "expert")
    assert "every set" in read(expert, BARE, [1] * 11, adequacy=ADEQUATE).json()["detail"]
    assert "adequate" in read(expert, BARE, [1] * 12).json()["detail"]
    assert read(expert, BARE, [], adequacy=ADEQUATE).json()["outcome"] == "ganglion cells absent"
    assert (
        read(other, BARE, [1] * 12, adequacy="too low (anal)").json()["outcome"]
        == "no conclusion: too low (anal)"
    )
    assert read(expert, LOST, [], adequacy=ADEQUATE).json()["outcome"].startswith("doubt")
    assert read(expert, CELLS, [5]).json()["outcome"] == "ganglion cells present"
    assert (
        read(other, CELLS, [5], adequacy="not one specimen")
        .json()["outcome"]
        .startswith("no conclusion")
    )


def test_readers_are_blind_and_doubt_goes_to_the_experts(room):
    one = room.user("A")
    other = room.user("B")
    expert = room.user("E", "expert")
    untouched = other.get("/cases").json()
    assert 'score"' not in one.get(f"{CELLS}/reading").text + one.get(CELLS).text
    for hidden in ("marks", "pictures/layers-0.png", "report.html"):
        assert one.get(f"{CELLS}/{hidden}").is_client_error
    assert (
        read(one, CELLS, [5] + [1] * 11, comment="my secret").json()["outcome"]
        == "doubt: for an expert"
    )
    assert one.get(f"{CELLS}/marks").json()["spots"][0]["score"] > 0.5
    assert other.get("/cases").json() == untouched
    assert other.get(f"{CELLS}/reading").json()["scores"] == [None] * 12
    assert [other.get(path).status_code for path in ("/study", "/users", "/jobs")] == [403] * 3
    assert room.admin.get(f"{CELLS}/reading").status_code == 403

    assert [case["id"] for case in expert.get("/cases").json() if case["awaits_expert"]] == [1]
    read(expert, CELLS, [5])
    assert not any(case["awaits_expert"] for case in expert.get("/cases").json())
    assert "my secret" not in expert.get(f"{CELLS}/report.html").text
    assert "my secret" in room.admin.get(f"{CELLS}/report.html").text


def test_nothing_is_overwritten_not_by_a_new_search_either(room, demo, cohort, tmp_path):
    reader = room.user("A")
    slide = shutil.copy(cohort / "few-cells.tif", tmp_path / "a.tif")

    def search_and_add():
        run_job("hca search", tmp_path / "run", data=slide, model=demo / "hca-train")
        (number,) = room.admin.post("/runs", json={"folder": str(tmp_path / "run")}).json()
        return f"/cases/{number}"

    case = search_and_add()
    reader.post(f"{case}/scores", json={"set_number": 1, "score": 2, "seconds": 1})
    read(reader, case, [5, 5])
    picture = reader.get(f"{case}/pictures/image-1.jpg").content
    assert search_and_add() == case
    shutil.copy(cohort / "no-cells.tif", slide)

    assert search_and_add() != case
    assert reader.get(f"{case}/pictures/image-1.jpg").content == picture
    assert "changed since" in reader.get(f"{case}/slides/0/0/0/0.jpg").json()["detail"]
    assert (
        "signed"
        in reader.post(f"{case}/scores", json={"set_number": 1, "score": 1, "seconds": 1}).text
    )
    with room.context.database.session() as session:
        assert list(session.scalars(select(SetScore.score).order_by(SetScore.id))) == [2, 5, 5]
    for change in ("UPDATE scores SET score = 1", "DELETE FROM conclusions"):
        with (
            pytest.raises(exc.DBAPIError, match="never changed"),
            room.context.database.session() as session,
        ):
            session.execute(text(change))


def test_a_time_says_its_zone(room):
    added = datetime.fromisoformat(room.user("A").get("/cases").json()[0]["added"])
    assert timedelta(0) < datetime.now(UTC) - added < timedelta(minutes=30)


def test_the_reader_study(room):
    expert = room.user("E", "expert")
    reader = room.user("<b>A")
    for client in (expert, reader):
        read(client, CELLS, [5, 5])
        read(client, BARE, [1] * 12, adequacy=ADEQUATE)
    read(reader, LOST, [])
    study = room.admin.get("/study").json()
    figures = {
        row["name"]: (
            row["accuracy"]["count"],
            row["accuracy"]["total"],
            row["referred"]["count"],
            row["median_seconds"],
        )
        for row in study["readers"]
    }
    assert figures == {"E": (1, 2, 0, 15), "<b>A": (0, 1, 2, 5)}
    assert study["agreement"][0]["kappa"] == pytest.approx((0.5 - 0.25) / 0.75, abs=1e-3)
    assert [case["id"] for case in study["differing"]] == [1]
    assert study["records_not_understood"] == ["positive"]
    for page in ("/study.html", f"{CELLS}/report.html"):
        assert not any(tag in room.admin.get(page).text for tag in ("<b>A", "<img src=x"))


def test_marks_come_back_as_training_labels(room, cohort, tmp_path):
    expert = room.user("E", "expert")
    first, *_, last = read(expert, CELLS, [5]).json()["shown"]
    marks = [
        {"kind": "no cell", "x": first["x"], "y": first["y"]},
        {"kind": "cell", "x": first["x"], "y": first["y"]},
        {"kind": "no cell", "x": last["x"], "y": last["y"]},
        {"kind": "immature cell", "x": 500, "y": 900},
        {"kind": "cell", "x": 700, "y": 900},
        {"kind": "withdrawn", "x": 700, "y": 900},
        {"kind": "complete area", "x": 400, "y": 800, "width": 400, "height": 200},
    ]
    for mark in marks:
        expert.post(f"{CELLS}/marks", json={"slide": 0, **mark}).raise_for_status()
    assert (
        expert.post(
            f"{CELLS}/marks", json={"slide": 0, "kind": "cell", "x": 9e4, "y": 1}
        ).status_code
        == 422
    )
    (tmp_path / "old.csv").write_text(
        f"path,patient,annotations\n{cohort}/train-1.tif,t,{cohort}/train-1.geojson"
    )
    keys = {
        "data": room.context.folder,
        "database": room.settings.database or "",
        "also": tmp_path / "old.csv",
    }

    assert run_job("review export", tmp_path / "out", **keys)[0] == 0

    old, new = (
        read_labels(entry, None, BOWEL, {})
        for entry in read_manifest(str(tmp_path / "out/manifest.csv"))
    )
    assert (len(old.cells), new.entry.patient) == (40, expert.get(CELLS).json()["case"])
    np.testing.assert_allclose(new.cells, [[first["x"], first["y"]], [500, 900]])
    assert new.is_false_alarm(
        np.array([[last["x"], last["y"]], [700, 900], [700, 1100]]), 15
    ).tolist() == [True, True, False]
    assert "not-for-any-log" not in (tmp_path / "out/config.yaml").read_text()


def test_a_corrected_count_is_each_reviewers_own(room):
    one = room.user("A")
    other = room.user("B")
    case = next(
        f"/cases/{row['id']}" for row in one.get("/cases").json() if row["specimen"] == "active.tif"
    )
    field = one.get(f"{case}/marks").json()
    x, y = field["counted"][0]
    peak = field["by_model"]["peak_count"]
    assert len(field["counted"]) == peak
    assert (
        len(
            one.post(f"{case}/marks", json={"slide": 0, "kind": "no cell", "x": x, "y": y}).json()[
                "counted"
            ]
        )
        == peak - 1
    )
    assert (
        "outside the peak field"
        in one.post(f"{case}/marks", json={"slide": 0, "kind": "cell", "x": 1, "y": 1790}).text
    )
    assert len(other.get(f"{case}/marks").json()["counted"]) == peak


def test_tiles_are_the_slide_and_damage_is_red(demo, cohort, tmp_path):
    slide = shutil.copy(cohort / "few-cells.tif", tmp_path / "a.tif")
    spoil_tile(slide, 1024, 1024)
    run_job("hca search", tmp_path / "run", data=slide, model=demo / "hca-train")
    room = Room(tmp_path / "server", runs=(str(tmp_path / "run"),), roots=(str(tmp_path),))

    def tile(place):
        return simplejpeg.decode_jpeg(room.admin.get(f"{CELLS}/slides/0/{place}.jpg").content)

    assert difference(tile("0/3/1"), open_slide(slide).read(Box(1536, 512, 512, 512))) < 4
    assert tile("3/0/0").shape == (288, 416, 3)
    assert difference(tile("0/2/2")[:250, :250], (255, 0, 0)) < 2
    closed = Room(tmp_path / "other", runs=(str(tmp_path / "run"),))
    assert closed.admin.get(f"{CELLS}/slides/0/0/0/0.jpg").status_code == 403


def test_no_request_reads_outside_the_roots(cohort, searched, tmp_path):
    root = tmp_path / "root"
    root.mkdir()
    shutil.copy(cohort / "few-cells.tif", tmp_path / "outside.tif")
    (root / "link.tif").symlink_to(tmp_path / "outside.tif")
    (root / "run").symlink_to(searched)
    (root / "a.dzi").touch()
    (root / "a_files").mkdir()
    (root / "a_files/0").symlink_to(tmp_path)
    room = Room(root / "server", roots=(str(root),))
    room.api.state.models = {"hca": None}
    for path in (
        "../outside.tif",
        f"{tmp_path}/outside.tif",
        "link.tif",
        "run",
        "a.dzi",
        "server/admin.token",
        "file://" + str(root),
        "x" * 999,
    ):
        assert (
            room.admin.post("/jobs", json={"task": "hca", "slides": [{"path": path}]}).status_code
            == 403
        )
        assert room.admin.post("/runs", json={"folder": path}).status_code == 403
    pointing = b"[Virtual Microscope Specimen]\nImageFile=../outside.tif"
    assert room.admin.put("/uploads/a.ndpi", content=pointing).status_code == 422
    assert not any(room.context.uploads.iterdir())


def test_every_route_but_health_needs_a_token(tmp_path):
    room = Room(tmp_path / "server")
    stranger = room.client("wrong")
    pages = {"/": ["get"], "/docs": ["get"], "/pages/room.js": ["get"]}
    paths = room.api.openapi()["paths"] | pages
    statuses = {
        path: {stranger.request(method, path).status_code for method in methods}
        for path, methods in paths.items()
    }
    assert {path for path, found in statuses.items() if found != {401}} == {
        "/health",
        "/health/ready",
    }
    assert (tmp_path / "server/admin.token").stat().st_mode & 0o777 == 0o600

    browser = TestClient(room.api, cookies=dict(room.admin.post("/session").cookies))
    person = {"name": "A", "role": "reader"}
    assert (
        browser.post("/users", json=person, headers={"origin": "http://testserver:81"}).status_code
        == 401
    )
    token = browser.post("/users", json=person, headers={"origin": "http://testserver"}).json()[
        "token"
    ]
    assert room.admin.post("/users", json=person).status_code == 422
    assert browser.get("/cases", headers={"x-mucosa-user": "2"}).status_code == 409
    room.admin.delete("/users/2")
    assert room.client(token).get("/cases").status_code == 401
