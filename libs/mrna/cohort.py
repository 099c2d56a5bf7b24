"""Arranges samples as arrays, and records why any value in them is missing."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel

from mucosa.libs.arrays import Array, Mask
from mucosa.libs.errors import InputError
from mucosa.libs.io.labels import splits_by_patient
from mucosa.libs.mrna.panel import Panel
from mucosa.libs.mrna.qc import CheckedLanes
from mucosa.libs.mrna.sources import Sample


class FeatureLayout(BaseModel, frozen=True):
    """Describes the columns of a sample's row: the probes of each site, then the extras."""

    panel: Panel
    sites: tuple[str, ...]
    extras: tuple[str, ...] = ()

    def split(self, rows: Array) -> tuple[Array, Array]:
        """Splits rows into arrays of (samples, sites, probes) and (samples, extras)."""
        width = rows.shape[1] - len(self.extras)
        by_site = rows[:, :width].reshape(len(rows), len(self.sites), width // len(self.sites))
        return by_site, rows[:, width:]


def join_features(by_site: Array, extras: Array) -> Array:
    """Returns one row per sample: the values of each site in turn, then the extras."""
    return np.hstack([by_site.reshape(len(extras), by_site.shape[1] * by_site.shape[2]), extras])


@dataclass(frozen=True)
class Cohort:
    """Holds the counts and extras of some samples, in the order of a `FeatureLayout`."""

    layout: FeatureLayout
    samples: list[Sample]
    # The raw counts are (samples, sites, probes), and NaN where a lane is missing or failed.
    counts: Array
    extras: Array
    # Each sample has a message for every lane or extra that it lacks.
    gaps: list[list[str]]

    @classmethod
    def concatenate(cls, parts: Sequence["Cohort"]) -> "Cohort":
        """Concatenates cohorts that have the same layout."""
        return cls(
            parts[0].layout,
            [sample for part in parts for sample in part.samples],
            np.concatenate([part.counts for part in parts]),
            np.concatenate([part.extras for part in parts]),
            [gaps for part in parts for gaps in part.gaps],
        )

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, chosen: Mask) -> "Cohort":
        indices = np.flatnonzero(chosen)
        samples = [self.samples[i] for i in indices]
        gaps = [self.gaps[i] for i in indices]
        return Cohort(self.layout, samples, self.counts[indices], self.extras[indices], gaps)

    @property
    def labels(self) -> Array:
        """Returns each sample's label, which is empty if it has none."""
        return np.array([sample.label for sample in self.samples], str)

    @property
    def patients(self) -> Array:
        """Returns the name of each sample's patient."""
        return np.array([sample.patient for sample in self.samples], str)

    @property
    def problems(self) -> list[str]:
        """Returns the reasons why some samples cannot be used for training or testing."""
        unlabelled = [f"{sample} has no label" for sample in self.samples if not sample.label]
        return [gap for gaps in self.gaps for gap in gaps] + unlabelled

    def can_score(self, sites: Sequence[str]) -> Mask:
        """Returns which samples have a usable lane at each of these sites, and every extra."""
        return np.asarray(~np.isnan(self.rows(sites)).any(1))

    def rows(self, sites: Sequence[str]) -> Array:
        """Returns a row for each sample, with the raw counts of these sites and the extras."""
        indices = [self.layout.sites.index(site) for site in sites]
        return join_features(self.counts[:, indices], self.extras)

    @property
    def complete(self) -> "Cohort":
        """Returns the cohort of those samples that have every site and every extra."""
        return self[self.can_score(self.layout.sites)]


def assemble_cohort(samples: list[Sample], checked: CheckedLanes, layout: FeatureLayout) -> Cohort:
    """Builds a cohort from the samples' lanes that passed QC, and refuses an unknown site."""
    counts = np.full((len(samples), len(layout.sites), len(layout.panel.probes)), np.nan)
    extras = np.array([[sample.number(name) for name in layout.extras] for sample in samples])
    known = {site.casefold() for site in layout.sites}
    gaps = []
    for sample, sample_counts, sample_extras in zip(samples, counts, extras, strict=True):
        lanes = {site.casefold(): lane for site, lane in sample.lanes.items()}
        # A single site needs no name, either in the model or in the manifest.
        if len(layout.sites) == len(lanes) == 1 and "" in known | set(lanes):
            lanes = dict(zip(known, lanes.values(), strict=True))
        elif unknown := [site for site in sample.lanes if site.casefold() not in known]:
            raise InputError(
                f"{sample.lanes[unknown[0]]} has the site '{unknown[0]}', and the model knows "
                f"{list(layout.sites)}; give a manifest with patient and site columns"
            )
        missing_extras = np.array(layout.extras)[np.isnan(sample_extras)]
        sample_gaps = [f"{sample} has no {name}" for name in missing_extras]
        for index, site in enumerate(layout.sites):
            lane = lanes.get(site.casefold())
            if lane is None:
                sample_gaps.append(f"{sample} lacks the site {site}")
            elif checked.checks[lane].passed:
                sample_counts[index] = checked.counts[lane]
            else:
                sample_gaps.append(checked.problem(lane))
        gaps.append(sample_gaps)
    return Cohort(layout, samples, counts, extras, gaps)


def splits_of(samples: Sequence[Sample]) -> Array:
    """Returns each sample's `split`, which is that of its patient."""
    splits = splits_by_patient(
        (sample.patient, row.get("split", "")) for sample in samples for row in sample.rows
    )
    return np.array([splits[sample.patient] for sample in samples])


def stratified_group_folds(
    labels: Array, patients: Array, max_folds: int, rng: np.random.Generator
) -> list[Mask]:
    """Returns a mask of the test samples for each fold, keeping a patient's samples together.

    Patients are assigned to folds in turn, class by class, so each fold gets its share of each.
    """
    classes = dict(zip(patients.tolist(), labels.tolist(), strict=True))
    _, class_sizes = np.unique(list(classes.values()), return_counts=True)
    count = max(2, min(max_folds, class_sizes.min()))
    order = sorted((label, rng.random(), patient) for patient, label in sorted(classes.items()))
    fold_of = {patient: rank % count for rank, (*_, patient) in enumerate(order)}
    folds = np.array([fold_of[patient] for patient in patients.tolist()])
    return [folds == fold for fold in range(count)]
