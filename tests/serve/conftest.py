import pytest

from tests.helpers import run_job
from tests.support.servers import Server

HOSTILE = "<img src=x onerror=document.title='run'>=1+1"


@pytest.fixture(scope="session")
def searched(demo, cohort, tmp_path_factory):
    """Searches three specimens: one with cells, one without, and one with a missing slide."""
    folder = tmp_path_factory.mktemp("searched")
    rows = [
        "path,patient,label",
        f"{cohort}/few-cells.tif,{HOSTILE},HSCR",
        f"{cohort}/no-cells.tif,just bare,Hirschsprung's disease",
        "lost.tif,lost,positive",
    ]
    (folder / "m.csv").write_text("\n".join(rows))
    run_job("hca search", folder / "out", data=folder / "m.csv", model=demo / "hca-train")
    return folder / "out"


@pytest.fixture(scope="session")
def server(demo, searched, tmp_path_factory):
    models = {f"{task}.model": demo / f"{task}-train" for task in ("hca", "eos", "eoe", "mrna")}
    keys = {
        "roots": demo,
        "runs": f"[{searched}, {demo / 'eos-count'}]",
        "largest_slide_gb": 0.02,
        "eoe.queue": 16,
    }
    with Server(tmp_path_factory.mktemp("server") / "out", **keys, **models) as started:
        yield started
