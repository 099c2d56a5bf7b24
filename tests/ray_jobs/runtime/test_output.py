import pytest

from mucosa.conf.schema import SlidesInspect
from mucosa.libs.errors import InputError, explain
from mucosa.libs.io.files import write_atomic
from mucosa.ray_jobs.runtime import output as module
from mucosa.ray_jobs.runtime.config import load_config


def opened(out, names, inputs=0, data="scans"):
    return module.open_output(
        load_config(SlidesInspect, [f"{data=!s}", f"{out=!s}"]), names, inputs
    )


def run(out, *written, **keys):
    names = sorted({path.partition("/")[0] for path in written})
    with opened(out, names, **keys):
        for path in written:
            write_atomic(out / path, "fresh")


def texts(folder, pattern):
    return {path.name: path.read_text() for path in folder.glob(pattern)}


def test_a_repeat_replaces_only_its_own_files(tmp_path):
    run(tmp_path, "viewers/a.json", "viewers/b.json", "viewers/gone.json")
    run(tmp_path, "viewers/a.json", "viewers/b.json")
    assert not (tmp_path / "earlier").exists()
    (tmp_path / "viewers/a.json").write_text("corrected")
    (tmp_path / "viewers/new.json").write_text("mine")
    for _ in range(2):
        run(tmp_path, "viewers/a.json", "viewers/b.json")
    assert texts(tmp_path, "viewers/*") == {
        "a.json": "fresh",
        "b.json": "fresh",
        "new.json": "mine",
    }
    assert texts(tmp_path, "earlier/*/*/*") == {"a.json": "corrected"}


def test_another_command_leaves_corrections_where_they_are(tmp_path):
    run(tmp_path, "viewers/a.json", "viewers/b.json")
    (tmp_path / "viewers/a.json").write_text("corrected")
    run(tmp_path, "model.json", inputs=1)
    assert texts(tmp_path, "viewers/*") == {"a.json": "corrected"}
    assert texts(tmp_path, "earlier/*/viewers/*") == {"b.json": "fresh"}


def test_nothing_is_deleted_after_a_run_that_did_not_finish(tmp_path):
    with pytest.raises(FileExistsError):
        run(tmp_path, "viewers/a.json", "viewers/a.json/inside")
    (tmp_path / "viewers/a.json").write_text("corrected")
    run(tmp_path, "viewers/a.json")
    assert texts(tmp_path, "earlier/*/viewers/*") == {"a.json": "corrected"}


def test_an_input_is_never_moved(tmp_path):
    run(tmp_path, "manifest.csv")
    with pytest.raises(InputError, match="is an input of this run"):
        run(tmp_path, "manifest.csv", data=tmp_path / "manifest.csv")
    run(tmp_path, "cases.csv", data=tmp_path / "manifest.csv")
    assert (tmp_path / "manifest.csv").exists()


def test_results_of_other_code_are_kept_apart(tmp_path, monkeypatch):
    run(tmp_path, "cases.csv")
    monkeypatch.setattr(module, "code_digest", lambda: "edited")
    run(tmp_path, "cases.csv")
    assert texts(tmp_path, "earlier/*/*.csv") == {"cases.csv": "fresh"}


def test_a_fault_in_the_code_leaves_its_traceback(tmp_path):
    with opened(tmp_path, []):
        try:
            {}["cell"]
        except KeyError as error:
            explain(error, "a.svs")
    assert "Traceback" in (tmp_path / "errors.log").read_text()
