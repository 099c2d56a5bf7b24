"""Trains classifiers side by side: whole nets on Ray Train, or only their last layers."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import cast

import torch

from mucosa.libs.bundle import TrainedOn, write_bundle
from mucosa.libs.domain_shift import FEATURES, Appearance
from mucosa.libs.eoe.cohort import Split, entries_of, validation_split
from mucosa.libs.eoe.head import Example, Head, fit_head
from mucosa.libs.eoe.model import CLASSIFIER, Classifier, ClassifierCard
from mucosa.libs.eoe.patches import Patches
from mucosa.libs.eoe.prototypes import MAX_IMAGES, fit_prototypes, image_distance
from mucosa.libs.eoe.scoring import PatchScores, ScoredImage
from mucosa.libs.eoe.settings import Recipe, Strategy
from mucosa.libs.eoe.training import TRAIN, VALIDATION, ClassificationTask
from mucosa.libs.errors import InputError
from mucosa.libs.io.files import Location, digest
from mucosa.libs.manifest import ManifestEntry
from mucosa.libs.nets.pytorch.classifier import ClassifierNet
from mucosa.libs.nets.pytorch.export import export_net
from mucosa.libs.nets.spec import ClassifierSpec
from mucosa.libs.version import code_digest
from mucosa.ray_jobs.runtime.cache import CachedResult, SlideCache
from mucosa.ray_jobs.runtime.inputs import inputs_fingerprint
from mucosa.ray_jobs.runtime.train.loop import TrainRun
from mucosa.ray_jobs.runtime.train.trainer import fit, max_concurrent_runs, scaling_for
from mucosa.ray_jobs.steps.eoe_scoring import score_images
from mucosa.ray_jobs.steps.eoe_tiles import tile_dataset, write_tiles

SHUFFLE_BYTES = 512 << 20


@dataclass(frozen=True)
class Run:
    """Describes one classifier to train: its split, and whether it is a random-label control."""

    split: Split
    random_labels: bool = False


@dataclass(frozen=True)
class Trained:
    """Holds a trained net, its card, and its scores on the test images of its split."""

    net: ClassifierNet
    card: ClassifierCard
    scored: list[ScoredImage]
    logs: Location | None = None


@dataclass(frozen=True)
class ClassifierTrainer:
    """Trains runs that share a recipe and a strategy, and so their tiles or features."""

    cache: SlideCache
    recipe: Recipe
    classes: tuple[str, str]
    strategy: Strategy
    grids: Mapping[ManifestEntry, Patches]
    earlier_tiles: Location | None = None
    # `train` adds the problems of images that turn out to be unreadable.
    problems: list[str] = field(default_factory=list)

    def train(self, runs: Sequence[Run]) -> list[Trained]:
        """Trains and tests a classifier for each run, and returns them in the same order."""
        return self._fit_last_layers(runs) if self.recipe.frozen else self._fit_whole_nets(runs)

    def _new_net(self, classes: tuple[str, ...]) -> ClassifierNet:
        torch.manual_seed(self.recipe.seed)
        side_px = self.strategy.input_px
        spec = ClassifierSpec(backbone=self.recipe.backbone, classes=classes, side_px=side_px)
        return ClassifierNet(spec, self.recipe.weights)

    def _fit_last_layers(self, runs: Sequence[Run]) -> list[Trained]:
        workers = self.cache.workers
        entries = entries_of(run.split for run in runs)
        features = self._features(self._new_net(()), self.strategy.name, entries)
        unread = {
            entry: cached.load().reason for entry, cached in features.items() if cached.load().retry
        }
        self.problems.extend(unread.values())
        usable = [self._usable(run, set(features) - set(unread)) for run in runs]

        def fit_run(index: int) -> Head:
            work = functools.partial(fit_head, self.recipe.seed, runs[index].random_labels)
            examples = [
                Example(features[entry].path, entry.patient, self._is_positive(entry))
                for entry in usable[index]
            ]
            return workers.map(work, [examples])[0]

        trained = []
        heads = workers.for_each("Fitting last layers", fit_run, range(len(runs)))
        for run, train, head in zip(runs, usable, heads, strict=True):
            net = self._new_net(self.classes)
            net.set_last_layer(head.weights, head.bias)
            sample = {entry: features[entry] for entry in _prototype_sample(train)}
            net, card = self._add_domain_checks(net, train, sample)
            scored = []
            for entry in run.split.test:
                patch_scores = self._apply_head(entry, features[entry].load(), head, net, card)
                scored.append(ScoredImage(entry, self._is_positive(entry), patch_scores))
            trained.append(Trained(net, card, scored))
        return trained

    def _features(
        self, trunk: ClassifierNet, name: str, entries: list[ManifestEntry]
    ) -> dict[ManifestEntry, CachedResult[PatchScores]]:
        """Returns the features that a net without classes gives for each image's patches."""
        model = self._bundle(trunk, self._card([], []), f"trunk-{name}")
        return dict(zip(entries, score_images(self.cache, entries, model.scorer()), strict=True))

    def _apply_head(
        self,
        entry: ManifestEntry,
        features: PatchScores,
        head: Head,
        net: ClassifierNet,
        card: ClassifierCard,
    ) -> PatchScores:
        """Returns the scores that the whole net would give an image, from its trunk's features."""
        if not len(features.outputs):
            return features
        distance = image_distance(net.prototypes.numpy(), features.outputs)
        appearance = self.grids[entry].appearance | {FEATURES: distance}
        return head(features).flag_domain_shift(entry.path.name, appearance, card.trained_on.limits)

    def _add_domain_checks(
        self,
        net: ClassifierNet,
        train: list[ManifestEntry],
        features: Mapping[ManifestEntry, CachedResult[PatchScores]],
    ) -> tuple[ClassifierNet, ClassifierCard]:
        """Gives a trained net its prototypes, and a card that says how its images looked."""
        outputs = {entry: cached.load().outputs for entry, cached in features.items()}
        images = {entry: rows for entry, rows in outputs.items() if len(rows)}
        prototypes, distances = fit_prototypes(
            [*images.values()], [entry.patient for entry in images]
        )
        appearances = [self.grids[entry].appearance for entry in train]
        appearances += [{FEATURES: distance} for distance in distances]
        card = self._card(train, appearances)
        return net.with_prototypes(prototypes), card

    def _fit_whole_nets(self, runs: Sequence[Run]) -> list[Trained]:
        workers = self.cache.workers
        at_once = min(len(runs), max_concurrent_runs(workers))
        scaling = scaling_for(workers, at_once)
        num_workers = cast(int, scaling.num_workers)
        nets = [self._new_net(self.classes) for _ in runs]
        grids = {entry: self.grids[entry] for run in runs for entry in run.split.train}
        tiled, problems = write_tiles(grids, self.cache.work / "tiles", workers, self.earlier_tiles)
        self.problems.extend(problems)

        def count_patches(entries: Iterable[ManifestEntry]) -> int:
            return sum(len(tiled[entry].patches) for entry in entries)

        def fit_run(index: int) -> tuple[list[ManifestEntry], Location]:
            run = runs[index]
            train = self._usable(run, set(tiled))
            validation = validation_split(train, self.recipe)
            negatives, positives = (
                count_patches(entry for entry in validation.train if entry.label == label)
                for label in self.classes
            )
            total = negatives + positives
            if total < 2 * num_workers:
                raise InputError(f"{total} patches are too few; lower compute.train_workers")
            validated = count_patches(validation.test) >= num_workers
            task = ClassificationTask(
                nets[index],
                self.recipe,
                (negatives, positives),
                num_workers,
                validated=validated,
                random_labels=run.random_labels,
            )
            recipe = self.recipe.model_dump(include=set(Recipe.model_fields) - {"description"})
            key = recipe, self.strategy, self.classes, run.random_labels, inputs_fingerprint(train)
            folder = (
                self.cache.work / "training" / digest(code_digest(), self.cache.fallback_mpp, *key)
            )
            # A JPEG has about a byte per pixel.
            shuffle_rows = max(task.schedule.batch_size, SHUFFLE_BYTES // self.strategy.input_px**2)
            parts = {TRAIN: validation.train}
            if validated:
                parts[VALIDATION] = validation.test
            tables = {}
            for name, entries in parts.items():
                shards = [path for entry in entries for path in tiled[entry].shards]
                tables[name] = tile_dataset(shards, num_workers)
            fit(
                TrainRun({CLASSIFIER: task}, folder, self.recipe.seed, {TRAIN: shuffle_rows}),
                scaling,
                tables,
            )
            return train, folder

        trained = []
        results = workers.for_each("Training", fit_run, range(len(runs)), at_once)
        for run, fitted, (train, folder) in zip(runs, nets, results, strict=True):
            sample = self._features(fitted.without_classes(), folder.name, _prototype_sample(train))
            net, card = self._add_domain_checks(fitted, train, sample)
            model = self._bundle(net, card, folder.name)
            test_scores = score_images(self.cache, run.split.test, model.scorer())
            scored = [
                ScoredImage(entry, self._is_positive(entry), cached.load())
                for entry, cached in zip(run.split.test, test_scores, strict=True)
            ]
            trained.append(Trained(net, card, scored, folder / "tensorboard"))
        return trained

    def _usable(self, run: Run, readable: set[ManifestEntry]) -> list[ManifestEntry]:
        train = [entry for entry in run.split.train if entry in readable]
        if missing := set(self.classes) - {entry.label for entry in train}:
            raise InputError(f"no '{min(missing)}' image of {run.split.name} could be read")
        return train

    def _is_positive(self, entry: ManifestEntry) -> bool:
        _, positive = self.classes
        return entry.label == positive

    def _card(self, train: list[ManifestEntry], appearances: list[Appearance]) -> ClassifierCard:
        patients = [entry.patient for entry in train]
        trained_on = TrainedOn.of(self.recipe.description, patients, None, appearances)
        return ClassifierCard(classes=self.classes, strategy=self.strategy, trained_on=trained_on)

    def _bundle(self, net: ClassifierNet, card: ClassifierCard, name: str) -> Classifier:
        folder = self.cache.work / "models" / digest(name)
        write_bundle(folder, card, {CLASSIFIER: export_net(net, net.spec)})
        return Classifier.load(folder, self.cache.workers.device)


def _prototype_sample(entries: list[ManifestEntry]) -> list[ManifestEntry]:
    return entries[:: 1 + len(entries) // MAX_IMAGES]
