import re
import shutil

import numpy as np
import pandas as pd
import pytest

from tests.helpers import run_job, summary_of

HEADER = "path,patient,site"


@pytest.fixture
def lanes(demo):
    return demo / "cohorts-0/mrna"


def score(demo, tmp_path, rows):
    (tmp_path / "m.csv").write_text("\n".join([HEADER, *rows]))
    status, _ = run_job(
        "mrna score", tmp_path / "out", data=tmp_path / "m.csv", model=demo / "mrna-train"
    )
    return status, pd.read_csv(tmp_path / "out/scores.csv", index_col="patient")


def test_the_vendors_normalisation(real_data, tmp_path):
    folder = real_data / "nanostring/nsolver"
    run_job(
        "mrna normalize",
        tmp_path,
        data=folder / "raw_counts.csv",
        background="threshold",
        reference_level=195.967954,
    )
    ours, vendors = (
        pd.read_csv(path, index_col="Name")
        for path in (tmp_path / "normalized.csv", folder / "nsolver_normalised.csv")
    )
    assert ((ours - vendors).abs() < 0.01).sum(axis=None) == ours.size == 36_288


def test_nachos_qc_metrics(real_data, tmp_path):
    assert run_job("mrna normalize", tmp_path, data=real_data / "nanostring/qc")[0] == 0
    ours = pd.read_csv(tmp_path / "qc.csv", index_col="lane")
    nacho = pd.read_csv(real_data / "nanostring/qc/nacho_qc.csv", index_col="IDFILE")
    digits = {
        "binding_density": 2,
        "fields_counted_percent": 2,
        "linearity_r2_a_to_f": 5,
        "detection_sd": 2,
    }
    np.testing.assert_array_equal(ours.loc[nacho.index, list(digits)].round(digits), nacho)


def test_a_real_cohort_of_two_sites(real_data, tmp_path):
    data = real_data / "nanostring/cjd/manifest.csv"
    status, summary = run_job(
        "mrna train", tmp_path, data=data, positive="CJD", repeats=1, trees=50
    )
    assert (
        status == 1
        and len(summary["problems"]) == 1
        and "lacks the site CB" in summary["problems"][0]
    )
    assert summary["figures"]["cross-validation"]["macro_auc"] > 0.9


def test_the_demo_has_the_papers_shape(demo):
    summary = summary_of(demo / "mrna-evaluate")
    sizes = {
        name: metrics["all_classes_right"]["total"] for name, metrics in summary["figures"].items()
    }
    assert [sizes[name] for name in ("cross-validation", "test", "equivocal")] == [113, 67, 13]
    assert summary["figures"]["test"]["positive"]["auc"]["value"] > 0.9
    assert summary["figures"]["test"]["marker"]["auc"]["value"] > 0.8
    assert sum(group["patients"] for group in summary["clinical"]["groups"]) == 68
    related = {
        (row["score"], row["column"]): row["spearman"]
        for row in summary["clinical"]["correlations"]
    }
    assert related["p(EoE)", "peak_count"] > 0.6 > 0.3 > abs(related["p(EoE)", "serum_ige"])
    report = (demo / "mrna-evaluate/report.html").read_text()
    assert report.count("<img") == 7 and "are invented" in report


def test_the_cut_off_never_overrules_a_majority(demo):
    scorers = summary_of(demo / "mrna-train")["scorers"]
    assert all(scorer["cutoff"]["value"] <= 50 for scorer in scorers)


def test_therapy_lowers_the_score(demo):
    paired = summary_of(demo / "mrna-score")["paired_test"]
    assert paired["patients"] == 5 and paired["ratio"] < 0.5


def test_a_patient_scores_the_same_alone_as_in_a_batch(demo, lanes, tmp_path):
    name = "test-EoE-1"
    status, alone = score(
        demo,
        tmp_path,
        [f"{lanes}/{name}_{site.lower()}.RCC,{name},{site}" for site in ("Proximal", "Distal")],
    )
    batch = pd.read_csv(demo / "mrna-score/scores.csv", index_col="patient").query(
        "visit == 'before'"
    )
    assert status == 0
    assert alone.drop(columns="visit").loc[name].equals(batch.drop(columns="visit").loc[name])
    assert " high (distal)" in alone.loc[name, "drivers"]


def test_no_gap_is_filled_in_or_called_negative(demo, lanes, tmp_path):
    control = (lanes / "test-Control-1_proximal.RCC").read_text()
    (tmp_path / "zero.RCC").write_text(re.sub(r"(TBP,none,)\d+", r"\g<1>0", control))
    (tmp_path / "cut.RCC").write_text(control[:900])
    status, scores = score(
        demo,
        tmp_path,
        [
            f"{lanes}/train-EoE-2_distal.RCC,=eoe,distal",
            f"{lanes}/test-Control-1_distal.RCC,<b>control,distal",
            "zero.RCC,<b>control,proximal",
            "cut.RCC,lost,distal",
            "gone.RCC,lost,proximal",
        ],
    )
    assert status == 1
    assert scores[["status", "call", "sites"]].fillna("").to_dict("split")["data"] == [
        ["incomplete", "EoE", "distal"],
        ["incomplete", "", "distal"],
        ["inadequate", "", ""],
    ]
    assert scores["p_EoE"].notna().tolist() == [True, True, False]
    assert "lacks the site proximal" in scores.loc["'=eoe", "reasons"]
    assert "zero.RCC fails QC: the housekeeper TBP is zero" in scores.loc["<b>control", "reasons"]
    assert re.search("cut.RCC is truncated.*gone.RCC does not exist", scores.loc["lost", "reasons"])
    assert "<b>control" not in (tmp_path / "out/report.html").read_text()


def test_the_usual_reference_genes_serve_where_none_are_marked(tmp_path):
    (tmp_path / "t.csv").write_text(",a,b\nCCL26,50,50\nB2M,900,7\nGapdh,100,400\n")
    run_job("mrna normalize", tmp_path / "out", data=tmp_path / "t.csv")
    table = pd.read_csv(tmp_path / "out/normalized.csv", index_col="Name")
    assert table.loc["CCL26", "a"] == pytest.approx(4 * table.loc["CCL26", "b"])


def test_a_lane_named_like_a_formula_stays_text(tmp_path):
    (tmp_path / "t.csv").write_text("Name,=1+1\n@SUM,5\nACTB,9\n")
    run_job("mrna normalize", tmp_path / "out", data=tmp_path / "t.csv", housekeepers="ACTB")
    assert (tmp_path / "out/normalized.csv").read_text() == "Name,'=1+1\n'@SUM,5.0\nACTB,9.0\n"


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({}, "the class 'GERD' has 3 training patients"),
        ({"marker": "IL99"}, "marker=IL99 is not among"),
        ({"extras": "[crp]"}, "values in a 'crp' column"),
        ({"positive": "Crohn"}, "give positive="),
    ],
)
def test_a_training_that_cannot_work_is_refused(lanes, tmp_path, capsys, keys, cause):
    table = pd.read_csv(lanes / "manifest.csv").query("split == 'train'")
    table = table[(table["label"] != "GERD") | table["patient"].str.contains("-[123]$")]
    table.assign(path=f"{lanes}/" + table["path"]).to_csv(tmp_path / "m.csv", index=False)
    assert run_job("mrna train", tmp_path / "out", data=tmp_path / "m.csv", **keys)[0] == 2
    assert cause in capsys.readouterr().err


def test_a_file_of_no_known_site_and_a_damaged_bundle_are_refused(demo, lanes, tmp_path, capsys):
    data = lanes / "test-EoE-1_distal.RCC"
    assert run_job("mrna score", tmp_path / "a", data=data, model=demo / "mrna-train")[0] == 2
    assert "give a manifest with patient and site columns" in capsys.readouterr().err
    bundle = shutil.copytree(demo / "mrna-train", tmp_path / "model")
    (bundle / "scorers.safetensors").write_bytes(b"")
    assert run_job("mrna score", tmp_path / "b", data=data, model=bundle)[0] == 2
    assert "does not match model.json" in capsys.readouterr().err
