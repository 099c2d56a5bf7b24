"""Samples as arrays, with the reason for every gap in them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel

from mucosa.libs.arrays import Array, Mask
from mucosa.libs.errors import InputError
from mucosa.libs.io.labels import splits_by_patient
from mucosa.libs.mrna.panel import Panel
from mucosa.libs.mrna.qc import Checked
from mucosa.libs.mrna.sources import Sample


class FeatureLayout(BaseModel, frozen=True):
    """The columns of a sample's row: a block of probes for each site, then the extras."""

    panel: Panel
    sites: tuple[str, ...]
    extras: tuple[str, ...] = ()

    def split(self, rows: Array) -> tuple[Array, Array]:
        """As (samples, sites, probes) and (samples, extras)."""
        blocks = rows.shape[1] - len(self.extras)
        return rows[:, :blocks].reshape(
            len(rows), len(self.sites), blocks // len(self.sites)
        ), rows[:, blocks:]


def join(by_site: Array, extras: Array) -> Array:
    return np.hstack([by_site.reshape(len(extras), by_site.shape[1] * by_site.shape[2]), extras])


@dataclass(frozen=True)
class Cohort:
    layout: FeatureLayout
    samples: list[Sample]
    # Raw, as (samples, sites, probes). NaN where a lane is missing or failed.
    counts: Array
    extras: Array
    gaps: list[list[str]]

    @classmethod
    def joined(cls, parts: Sequence["Cohort"]) -> "Cohort":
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
        samples, gaps = [self.samples[i] for i in indices], [self.gaps[i] for i in indices]
        return Cohort(self.layout, samples, self.counts[indices], self.extras[indices], gaps)

    @property
    def labels(self) -> Array:
        return np.array([sample.label for sample in self.samples], str)

    @property
    def patients(self) -> Array:
        return np.array([sample.patient for sample in self.samples], str)

    @property
    def problems(self) -> list[str]:
        """Why samples cannot be trained or tested on."""
        unlabelled = [f"{each} has no label" for each in self.samples if not each.label]
        return [gap for gaps in self.gaps for gap in gaps] + unlabelled

    def has(self, sites: Sequence[str]) -> Mask:
        """Which samples can be scored from these sites."""
        return np.asarray(~np.isnan(self.rows(sites)).any(1))

    def rows(self, sites: Sequence[str]) -> Array:
        return join(self.counts[:, [self.layout.sites.index(site) for site in sites]], self.extras)

    @property
    def whole(self) -> "Cohort":
        return self[self.has(self.layout.sites)]


def assemble(samples: list[Sample], checked: Checked, layout: FeatureLayout) -> Cohort:
    counts = np.full((len(samples), len(layout.sites), len(layout.panel.probes)), np.nan)
    extras = np.array([[sample.number(name) for name in layout.extras] for sample in samples])
    known, gaps = {site.casefold() for site in layout.sites}, []
    for sample, row, numbers in zip(samples, counts, extras, strict=True):
        lanes = {site.casefold(): lane for site, lane in sample.lanes.items()}
        # One site needs no name, in the model or in the manifest.
        if len(layout.sites) == len(lanes) == 1 and "" in known | set(lanes):
            lanes = dict(zip(known, lanes.values(), strict=True))
        if unknown := [
            site for site in sample.lanes if lanes.keys() - known and site.casefold() not in known
        ]:
            raise InputError(
                f"{sample.lanes[unknown[0]]} has the site '{unknown[0]}', and the model knows "
                f"{list(layout.sites)}; give a manifest with patient and site columns"
            )
        gaps.append(
            [f"{sample} has no {name}" for name in np.array(layout.extras)[np.isnan(numbers)]]
        )
        for index, site in enumerate(layout.sites):
            if (lane := lanes.get(site.casefold())) is None:
                gaps[-1].append(f"{sample} lacks the site {site}")
            elif checked.checks[lane].passed:
                row[index] = checked.counts[lane]
            else:
                gaps[-1].append(checked.problem(lane))
    return Cohort(layout, samples, counts, extras, gaps)


def sets_of(samples: Sequence[Sample]) -> Array:
    """Each sample's `split`, which is its patient's."""
    splits = splits_by_patient(
        (sample.patient, row.get("split", "")) for sample in samples for row in sample.rows
    )
    return np.array([splits[sample.patient] for sample in samples])


def stratified_group_folds(
    labels: Array, patients: Array, most: int, rng: np.random.Generator
) -> list[Mask]:
    """Each fold's test samples. Patients are dealt in order of class, so each gets its share."""
    classes = dict(zip(patients.tolist(), labels.tolist(), strict=True))
    count = max(2, min(most, np.unique(list(classes.values()), return_counts=True)[1].min()))
    order = sorted((label, rng.random(), patient) for patient, label in sorted(classes.items()))
    fold_of = {patient: turn % count for turn, (*_, patient) in enumerate(order)}
    folds = np.array([fold_of[patient] for patient in patients.tolist()])
    return [folds == fold for fold in range(count)]
