import os
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings

from mucosa.libs.hca.model import load_model
from mucosa.ray_jobs.runtime.cluster import LOCAL_DEFAULTS, NEVER_CALL_OUT
from tests.helpers import run_command
from tests.services import postgres

# Before any test imports Ray.
os.environ.update(NEVER_CALL_OUT | LOCAL_DEFAULTS)
settings.register_profile("repeatable", derandomize=True, deadline=None, database=None)
settings.load_profile("repeatable")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Gives each service's tests to one process, and runs tests that need no demo first."""
    for item in items:
        for service in {"cluster", "server", "s3"} & set(item.fixturenames):
            item.add_marker(pytest.mark.xdist_group(service))
    items.sort(key=lambda item: ("cluster" not in item.fixturenames, "demo" in item.fixturenames))


@pytest.fixture(scope="session")
def real_data():
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("MUCOSA_DATA", default)).resolve()
    if not folder.is_dir():
        pytest.skip("there are no real slides here; set MUCOSA_DATA to their folder")
    return folder


@pytest.fixture(scope="session")
def demo(tmp_path_factory, worker_id):
    """Runs `mucosa demo` once for all processes. Many tests use its cohorts and models."""
    own = tmp_path_factory.getbasetemp()
    out = (own if worker_id == "master" else own.parent) / "demo"
    with FileLock(out.with_suffix(".lock")):
        if not (out / "summary.json").exists():
            done = run_command("demo", f"out={out}")
            assert done.returncode == 0, done.stderr
    return out


@pytest.fixture(scope="session")
def cohort(demo):
    return demo / "cohorts-0/hca"


@pytest.fixture(scope="session")
def cartoon_model(demo):
    return load_model(demo / "hca-train")


@pytest.fixture(scope="session")
def new_postgres_database():
    with postgres() as new_database:
        yield new_database
