"""Fixtures with what commit d2c35fa stored, which every later release must still open."""

import contextlib
import json
import shutil
import sqlite3
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def stored():
    """Returns the folder of small files that are kept with the tests."""
    return Path(__file__).with_name("d2c35fa")


@pytest.fixture(scope="session")
def stored_real(real_data):
    """Returns the folder of files that were made from real slides and lanes."""
    folder = real_data.parent / "released/d2c35fa"
    if not folder.is_dir():
        pytest.skip(f"there is no {folder}")
    return folder


@pytest.fixture
def simulated_release(stored, tmp_path):
    """Lays the small files out as the release left them: two runs and a server's folder."""
    folder = tmp_path / "simulated"
    for run in ("search", "count"):
        text = (stored / f"{run}-dossier.json").read_bytes()
        files = {path: name.encode() for name, path in json.loads(text)["pictures"].items()}
        files |= {"review/case/dossier.json": text, "summary.json": b"{}"}
        for path, content in files.items():
            (folder / run / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / run / path).write_bytes(content)
    (folder / "server").mkdir()
    with contextlib.closing(sqlite3.connect(folder / "server/reviews.sqlite")) as connection:
        connection.executescript((stored / "reviews.sql").read_text(encoding="utf-8"))
    for name in ("mrna", "lanes"):
        shutil.copytree(stored / name, folder / name)
    shutil.copy(stored / "mrna-scores.csv", folder)
    return folder


@pytest.fixture
def real_release(stored_real, real_data, tmp_path):
    """Makes a writable copy of the real files, with the lanes that its scores are of."""
    folder = shutil.copytree(stored_real, tmp_path / "real", copy_function=shutil.copyfile)
    for path in (folder, *folder.rglob("*")):
        path.chmod(0o700)
    (folder / "lanes").symlink_to(real_data / "nanostring/cjd")
    return folder


@pytest.fixture(params=["simulated", "real"])
def release(request):
    return request.getfixturevalue(f"{request.param}_release")
