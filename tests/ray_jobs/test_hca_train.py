import shutil

import pytest
import shapely

from mucosa.libs.annotations import Shape, asap_text, read_annotations
from mucosa.libs.hca.anatomy import GANGLION, IMMATURE
from mucosa.libs.hca.model import load_model, unseen_by
from tests.helpers import fit_in_process, run_job, summary_of


def test_training_learns_the_cartoons_and_keeps_to_its_split(demo, cartoon_model):
    card = cartoon_model.card
    assert card.trained_on.cells == {GANGLION: 80}
    assert [card.trained_on.includes(name) for name in ("train-1", "few-cells")] == [True, False]
    assert card.context.calibrated
    assert (card.held_out[0].sensitivity.count, card.held_out[0].sensitivity.total) == (4, 4)
    assert "simulated" in (demo / "hca-train/report.html").read_text()


def test_evaluation_switches_each_level_off(demo):
    summary = summary_of(demo / "hca-evaluate")
    assert summary["seen_in_training"] == []
    assert len(summary["assessment"]["variants"]) == 4
    specimens = summary["assessment"]["specimens"]["slides"]
    assert [specimen["first_true_rank"] for specimen in specimens] == [1, None]


def test_evaluating_on_training_patients_says_so(demo, cohort, tmp_path):
    (tmp_path / "m.csv").write_text(
        f"path,patient,annotations\n{cohort}/train-1.tif,train-1,{cohort}/train-1.geojson"
    )
    _, summary = run_job(
        "hca evaluate",
        tmp_path / "out",
        data=tmp_path / "m.csv",
        model=demo / "hca-train",
        levels_off=False,
    )
    assert summary["seen_in_training"] == ["train-1"]
    assert "no test of it" in (tmp_path / "out/report.html").read_text()


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"hold_out": "nobody"}, "not in the manifest"),
        ({"leave_one_out": True}, "was trained on train-1"),
    ],
)
def test_a_test_that_would_leak_is_refused(demo, cohort, tmp_path, capsys, keys, cause):
    status, _ = run_job(
        "hca train", tmp_path, data=cohort / "manifest.csv", model=demo / "hca-train", **keys
    )
    assert status == 2
    assert cause in capsys.readouterr().err


def fit_here(train_run, _scaling):
    """Stands in for Ray Train, whose six starts would take minutes. Other tests cover it."""
    for task in train_run.tasks.values():
        fit_in_process(task, train_run.seed, train_run.read_batches)


def test_a_labs_own_material(demo, cohort, tmp_path, monkeypatch):
    """It has ASAP outlines without layers, a new class and a bad file."""
    monkeypatch.setattr("mucosa.ray_jobs.runtime.train.trainer.fit", fit_here)
    rows = ["path,patient,annotations,complete,age"]
    for patient, source in [("a", "train-1"), ("b", "train-2"), ("c", "few-cells")]:
        annotations = read_annotations(cohort / f"{source}.geojson")
        cells = [shape for shape in annotations if shape.label == GANGLION]
        shapes = [
            Shape("GC" if n % 4 else IMMATURE, cell.geometry.buffer(12))
            for n, cell in enumerate(cells)
        ]
        if patient == "c":
            shapes.append(Shape("GC", shapely.Point(99_999, 0)))
        (tmp_path / f"{patient}.xml").write_text(asap_text(shapes))
        shutil.copy(cohort / f"{source}.tif", tmp_path / f"{patient}.tif")
        rows.append(f"{patient}.tif,{patient},{patient}.xml,yes,2 months")
    (tmp_path / "m.csv").write_text("\n".join(rows))
    out = tmp_path / "out"
    schedule = {"steps": 24, "rounds": 2, "crop_px": 64, "learning_rate": 0.0002}
    status, _ = run_job(
        "hca train",
        out,
        data=tmp_path / "m.csv",
        model=demo / "hca-train",
        classes="{GC: Ganglion cell}",
        leave_one_out=True,
        **{
            f"{net}.{key}": value
            for net in ("proposer", "verifier")
            for key, value in schedule.items()
        },
    )
    assert status == 1
    assert (
        "c.xml has 'Ganglion cell' at x=99999, y=0, outside c.tif" in summary_of(out)["problems"][0]
    )
    model = load_model(out)
    earlier = load_model(demo / "hca-train")
    assert model.stored_nets()["segmenter"] == earlier.stored_nets()["segmenter"]
    assert "segmenter was kept" in model.cautions[0]
    assert not any("immature" in caution or "infant" in caution for caution in model.cautions)
    assert model.card.trained_on.cells == {GANGLION: 60, IMMATURE: 20}
    assert model.card.trained_on.infants == 2
    assert model.card.held_out[0].sensitivity_at_2_per_mm2.count >= 75
    fold = load_model(unseen_by(model, "a")).card.trained_on
    assert (fold.includes("a"), fold.includes("b"), fold.includes("train-1")) == (False, True, True)
