"""Trains an mRNA model from a labelled source."""

import functools
import itertools
from collections.abc import Collection

from mucosa.libs.bundle import TrainedOn
from mucosa.libs.errors import InputError
from mucosa.libs.io.labels import TRAIN, resolve_positive
from mucosa.libs.mrna.cohort import Cohort, FeatureLayout, assemble_cohort, splits_of
from mucosa.libs.mrna.fitting import MIN_PATIENTS, fit_scorer, require_enough_patients
from mucosa.libs.mrna.model import ScoreModel
from mucosa.libs.mrna.panel import Panel
from mucosa.libs.mrna.qc import check_lanes, resolve_reference
from mucosa.libs.mrna.scorer import ScoreCard, Scorer
from mucosa.libs.mrna.settings import Recipe
from mucosa.libs.mrna.sources import Source
from mucosa.libs.parallel import MapFn, serial_map

DEFAULT_MARKER = "IGHE"


def train_model(
    source: Source, recipe: Recipe, code_sets: Collection[str] = (), spread: MapFn = serial_map
) -> ScoreModel:
    """Trains a model on the labelled samples whose `split` is empty or `train`."""
    for column in ("label", *recipe.extras):
        source.require_column(column)
    samples = source.samples()
    samples = [
        sample
        for sample, split in zip(samples, splits_of(samples), strict=True)
        if split == TRAIN and sample.label
    ]
    classes = {sample.label for sample in samples}
    if len(classes) < 2:
        raise InputError(f"two classes are needed, and the training labels are {sorted(classes)}")
    positive = resolve_positive(classes, recipe.positive)
    lanes = {name: source.lanes[name] for sample in samples for name in sample.lanes.values()}
    panel, reference = resolve_reference(lanes, recipe, code_sets)
    resolved = {"positive": positive, "marker": _resolve_marker(panel, recipe.marker)}
    recipe = Recipe(**recipe.model_dump(include=set(Recipe.model_fields)) | resolved)

    sites = tuple(sorted({site for sample in samples for site in sample.lanes}))
    layout = FeatureLayout(panel=panel, sites=sites, extras=recipe.extras)
    checked = check_lanes(lanes, panel, reference, recipe.qc, code_sets)
    cohort = assemble_cohort(samples, checked, layout)
    try:
        require_enough_patients(cohort.complete, classes)
    except InputError as error:
        raise InputError("; ".join([str(error), *cohort.problems[:3]])) from None
    scorers = spread(functools.partial(_fit_for_sites, cohort, recipe), _site_sets(sites))
    notes = []
    if recipe.marker and not scorers[0].marker:
        notes.append(
            f"It has no {recipe.marker} score: that needs {MIN_PATIENTS} {positive} patients "
            f"with high {recipe.marker}, and as many with low."
        )
    card = ScoreCard(
        classes=tuple(sorted(classes)),
        positive=positive,
        recipe=recipe,
        layout=layout,
        reference=reference,
        scorers=[scorer.card for scorer in scorers],
        trained_on=TrainedOn.of(recipe.description, cohort.patients.tolist(), notes=notes),
    )
    return ScoreModel(card, scorers)


def _fit_for_sites(cohort: Cohort, recipe: Recipe, sites: tuple[str, ...]) -> Scorer:
    return fit_scorer(cohort[cohort.can_score(sites)], sites, recipe)


def _site_sets(sites: tuple[str, ...]) -> list[tuple[str, ...]]:
    """Returns the sets of sites that get a scorer: all, all but one, and each one alone."""
    sizes = sorted({len(sites), len(sites) - 1, 1} - {0}, reverse=True)
    return [chosen for size in sizes for chosen in itertools.combinations(sites, size)]


def _resolve_marker(panel: Panel, requested: str | None) -> str | None:
    targets = {name.casefold(): name for name in panel.targets}
    found = targets.get((requested or DEFAULT_MARKER).casefold())
    if requested and not found:
        raise InputError(f"marker={requested} is not among the panel's transcripts")
    return found
