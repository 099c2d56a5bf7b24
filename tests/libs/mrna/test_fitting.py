from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import mannwhitneyu
from sklearn.model_selection import cross_val_score

from mucosa.libs.errors import InputError
from mucosa.libs.mrna.analysis.evaluation import run_experiments
from mucosa.libs.mrna.analysis.therapy import visit_order
from mucosa.libs.mrna.cohort import stratified_group_folds
from mucosa.libs.mrna.cutoff import best_cutoff
from mucosa.libs.mrna.estimators import score_pipeline
from mucosa.libs.mrna.model import ScoreModel
from mucosa.libs.mrna.scoring import build_cohort, score_cohort, score_source
from mucosa.libs.mrna.settings import Recipe
from mucosa.libs.mrna.simulation import write_cohort
from mucosa.libs.mrna.sources import read_source
from mucosa.libs.mrna.training import train_model
from mucosa.libs.parallel import serial_map


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    patients = {"train": {"EoE": 20, "Control": 14, "GERD": 12}}
    return read_source(str(write_cohort(tmp_path_factory.mktemp("lanes"), 0, patients, 400)[0]))


@pytest.fixture(scope="module")
def model(source):
    return train_model(source, Recipe(trees=50))


def test_the_six_factors_are_the_papers(model, source):
    cohort = build_cohort(model, source)
    layout = model.card.layout
    pipeline = score_pipeline(layout, model.card.recipe)[:2].fit(
        cohort.rows(layout.sites), cohort.labels
    )
    logs = model.scorers[0].log_counts(cohort.rows(layout.sites))
    eoe, gerd = (logs[cohort.labels == name, 1, 0] for name in ("EoE", "GERD"))
    weight = -np.log10(mannwhitneyu(eoe, gerd).pvalue) * (eoe.mean() - gerd.mean())
    weights = pipeline[1].weights_
    factors = pipeline.transform(cohort.rows(layout.sites))
    assert (pipeline[1].pairs_[2], factors.shape) == (("EoE", "GERD"), (46, 6))
    assert weights[2, 1, 0] == pytest.approx(weight)
    np.testing.assert_allclose(factors[:, 5], logs[:, 1] @ weights[2, 1])


@pytest.mark.parametrize("classifier", ["forest", "logistic"])
@pytest.mark.parametrize("dropped", ["", "GERD"])
def test_a_stored_model_scores_as_scikit_learn_does(source, tmp_path, classifier, dropped):
    kept = {name: row for name, row in source.rows.items() if row["label"] != dropped}
    training = type(source)(source.lanes, kept)
    train_model(training, Recipe(trees=50, classifier=classifier, extras=["serum_ige"])).save(
        tmp_path
    )
    model = ScoreModel.load(tmp_path)
    cohort = build_cohort(model, training)
    layout = model.card.layout
    pipeline = score_pipeline(layout, model.card.recipe).fit(
        cohort.rows(layout.sites), cohort.labels
    )
    rows = build_cohort(model, source).rows(layout.sites)
    np.testing.assert_allclose(
        model.scorers[0].scores(rows), 100 * pipeline.predict_proba(rows), atol=0.006
    )


def test_predict_scores_a_manifest_a_folder_or_a_file(tmp_path):
    lanes = tmp_path / "lanes"
    manifest, _ = write_cohort(lanes, 0, {"train": {"EoE": 6, "Control": 6}})
    both_sites = read_source(str(manifest))
    distal = {name: row for name, row in both_sites.rows.items() if row["site"] == "distal"}
    recipe = Recipe(classifier="logistic")
    model = train_model(both_sites, recipe)
    scores = model.predict(str(manifest))
    assert scores == score_source(model, both_sites)
    assert [score.call for score in scores] == ["EoE"] * 6 + ["Control"] * 6
    with pytest.raises(InputError, match="give a manifest"):
        model.predict(str(lanes))

    train_model(replace(both_sites, rows=distal), recipe).save(tmp_path / "model")
    model = ScoreModel.load(tmp_path / "model")
    by_file = {score.patient: score for score in model.predict(str(lanes))}
    (alone,) = model.predict(str(lanes / "train-EoE-1_distal.RCC"))
    assert by_file.keys() == both_sites.lanes.keys()
    assert alone == by_file["train-EoE-1_distal.RCC"]
    assert (alone.status, alone.call) == ("ok", "EoE")
    with pytest.raises(InputError, match="does not exist"):
        model.predict(str(lanes / "gone.RCC"))


def test_the_pipeline_works_in_scikit_learns_cross_validation(model, source):
    cohort = build_cohort(model, source)
    layout = model.card.layout
    pipeline = score_pipeline(layout, model.card.recipe)
    assert (
        cross_val_score(
            pipeline, cohort.rows(layout.sites), cohort.labels, cv=3, scoring="roc_auc_ovr"
        ).mean()
        > 0.85
    )


def test_shuffled_labels_score_by_chance(model, source):
    recipe = model.card.recipe.model_copy(update={"repeats": 3, "folds": 3})
    experiments = run_experiments(
        model, build_cohort(model, source), recipe, serial_map, shuffled=True
    )
    assert experiments["cross-validation"].metrics.macro_auc > 0.85
    assert 0.35 < experiments["cross-validation, labels shuffled"].metrics.macro_auc < 0.65


def test_the_call_is_eoe_from_the_cutoff_even_if_another_class_scores_higher(source):
    model = train_model(source, Recipe(trees=50, classifier="logistic", cutoff=0.05))
    scores = score_cohort(build_cohort(model, source), model.scorers, "EoE")
    assert all((score.call == "EoE") == (score.scores["EoE"] >= 0.05) for score in scores)
    assert any(score.call == "EoE" and score.scores["EoE"] < 10 for score in scores)
    assert all(bool(score.marker) == (score.call == "EoE") for score in scores)


def test_the_marker_limit_is_the_mean_and_two_standard_errors(model, source):
    cohort = build_cohort(model, source)
    scorer = model.scorers[0]
    panel = model.card.layout.panel
    counts = scorer.card.reference.normalise(cohort.counts, panel)[
        ..., panel.genes.index("IGHE")
    ].mean(1)
    others = counts[cohort.labels != "EoE"]
    marker = scorer.card.marker
    assert marker.high_above == pytest.approx(others.mean() + 2 * others.std(ddof=1) / 26**0.5)
    assert (
        marker.high == (counts[cohort.labels == "EoE"] > marker.high_above).sum() == 20 - marker.low
    )


@pytest.mark.parametrize(
    ("spoil", "cause", "stores_profile"),
    [
        (lambda counts, targets: counts * 0, "holds no RNA", True),
        (lambda counts, targets: counts * 0, "holds no RNA", False),
        (lambda counts, targets: np.where(targets, 8, counts), "unlike the training", True),
        (lambda counts, targets: np.where(targets, 8, counts), "unlike the training", False),
        (lambda counts, targets: np.where(targets, 2e5 / counts, counts), "unlike the", True),
    ],
)
def test_a_lane_unlike_the_cohort_is_never_called(model, source, spoil, cause, stores_profile):
    card = model.card.model_copy(update={"recipe": Recipe(qc="none")})
    scorers = model.scorers if stores_profile else [replace(s, profile=None) for s in model.scorers]
    lanes = {
        name: replace(lane, counts=spoil(lane.counts, np.equal(lane.probes.kinds, "endogenous")))
        if name.startswith("train-Control-1_")
        else lane
        for name, lane in source.lanes.items()
    }
    scores = score_source(ScoreModel(card, scorers), replace(source, lanes=lanes))
    (withheld,) = (score for score in scores if score.status != "ok")
    assert (withheld.patient, withheld.call) == ("train-Control-1", None)
    assert cause in withheld.reasons[0]


def test_a_cutoff_lies_in_the_best_gap_and_only_scores_beside_it_are_near():
    scores = np.array([1, 2, 3, 60, 10, 30, 40, 50, 70, 90.0])
    cutoff = best_cutoff(scores, np.arange(10) >= 5, np.arange(10), np.random.default_rng(0))
    assert cutoff.value == 20
    assert cutoff.is_near(12) and cutoff.is_near(29) and not any(map(cutoff.is_near, (2, 35, 99)))


def test_folds_keep_a_patients_visits_together():
    patients = np.arange(60) % 20
    folds = stratified_group_folds(patients % 2, patients, 5, np.random.default_rng(0))
    assert [
        (fold.sum(), len(set(patients[fold])), (patients[fold] % 2).sum()) for fold in folds
    ] == [(12, 4, 6)] * 5


@pytest.mark.parametrize(
    "visits",
    [["week 2", "week 10"], ["2024-12-01", "2025-01-03"], ["pre", "post"], ["Baseline", "1"]],
)
def test_visits_are_put_in_order(visits):
    assert visit_order(visits[::-1]) == visits
