"""Trains classifiers side by side: whole on Ray Train, or only their last layer."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import cast

import torch

from mucosa.libs.bundle import TrainedOn, write_bundle
from mucosa.libs.domain_shift import FEATURES, Appearance
from mucosa.libs.eoe.cohort import Split, validation_split
from mucosa.libs.eoe.head import Example, Head, fit_head
from mucosa.libs.eoe.model import CLASSIFIER, Classifier, ClassifierCard
from mucosa.libs.eoe.patches import Patches
from mucosa.libs.eoe.prototypes import MOST_IMAGES, fit_prototypes, image_distance
from mucosa.libs.eoe.scoring import PatchScores, ScoredImage
from mucosa.libs.eoe.settings import Recipe, Strategy
from mucosa.libs.eoe.training import TRAIN, VALIDATION, ClassificationTask
from mucosa.libs.errors import InputError
from mucosa.libs.io.files import Location, digest
from mucosa.libs.manifest import ManifestRow
from mucosa.libs.nets.pytorch.classifier import ClassifierNet
from mucosa.libs.nets.pytorch.export import export_net
from mucosa.libs.nets.spec import ClassifierSpec
from mucosa.libs.version import code_digest
from mucosa.ray_jobs.runtime.cache import CachedResult
from mucosa.ray_jobs.runtime.inputs import inputs_fingerprint
from mucosa.ray_jobs.runtime.train.loop import TrainRun
from mucosa.ray_jobs.runtime.train.trainer import fit, room_for_runs, scaling_for
from mucosa.ray_jobs.steps.eoe_scoring import Reader
from mucosa.ray_jobs.steps.eoe_tiles import tile_table, write_tiles

SHUFFLE_BYTES = 512 << 20


@dataclass(frozen=True)
class Run:
    split: Split
    random_labels: bool = False


@dataclass(frozen=True)
class Trained:
    net: ClassifierNet
    card: ClassifierCard
    # The split's test images.
    scored: list[ScoredImage]
    logs: Location | None = None


@dataclass(frozen=True)
class ClassifierTrainer:
    """Runs that share a recipe and a strategy, and so their tiles or features."""

    reader: Reader
    recipe: Recipe
    classes: tuple[str, str]
    strategy: Strategy
    layouts: Mapping[ManifestRow, Patches]
    earlier_tiles: Location | None = None
    # Images that could not be trained on after all.
    problems: list[str] = field(default_factory=list)

    def train(self, runs: Sequence[Run]) -> list[Trained]:
        return self._last_layers(runs) if self.recipe.frozen else self._whole_nets(runs)

    def new_net(self, classes: tuple[str, ...]) -> ClassifierNet:
        torch.manual_seed(self.recipe.seed)
        side_px = self.strategy.input_px
        spec = ClassifierSpec(backbone=self.recipe.backbone, classes=classes, side_px=side_px)
        return ClassifierNet(spec, self.recipe.weights)

    def _last_layers(self, runs: Sequence[Run]) -> list[Trained]:
        trunk = self._bundle(self.new_net(()), self._card([], []), f"trunk-{self.strategy.name}")
        entries = list(dict.fromkeys(e for run in runs for e in run.split.train + run.split.test))
        features = dict(zip(entries, self.reader.read(entries, trunk.scorer()), strict=True))
        unread = {
            entry: kept.load().reason for entry, kept in features.items() if kept.load().retry
        }
        self.problems.extend(unread.values())
        usable = [self._usable(run, set(features) - set(unread)) for run in runs]

        def lead(index: int) -> Head:
            work = functools.partial(fit_head, self.recipe.seed, runs[index].random_labels)
            examples = [
                Example(features[entry].path, entry.patient, entry.label == self.classes[1])
                for entry in usable[index]
            ]
            return self.reader.workers.map(work, [examples])[0]

        trained = []
        heads = self.reader.workers.for_each("Fitting last layers", lead, range(len(runs)))
        for run, train, head in zip(runs, usable, heads, strict=True):
            net = self.new_net(self.classes)
            net.set_last_layer(head.weights, head.bias)
            net, card = self._guarded(net, train, {each: features[each] for each in _sample(train)})
            scored = [
                self._scored(each, self._by_head(each, features[each].load(), head, net, card))
                for each in run.split.test
            ]
            trained.append(Trained(net, card, scored))
        return trained

    def _by_head(
        self,
        entry: ManifestRow,
        features: PatchScores,
        head: Head,
        net: ClassifierNet,
        card: ClassifierCard,
    ) -> PatchScores:
        """Returns what the whole net would make of an image, from the features of its trunk."""
        if not len(features.outputs):
            return features
        distance = image_distance(net.prototypes.numpy(), features.outputs)
        appearance = self.layouts[entry].appearance | {FEATURES: distance}
        return head(features).held_against(entry.path.name, appearance, card.trained_on.limits)

    def _guarded(
        self,
        net: ClassifierNet,
        train: list[ManifestRow],
        features: Mapping[ManifestRow, CachedResult[PatchScores]],
    ) -> tuple[ClassifierNet, ClassifierCard]:
        """Gives a trained net its prototypes, and a card that says how its images looked."""
        images = {
            entry: rows for entry, kept in features.items() if len(rows := kept.load().outputs)
        }
        prototypes, distances = fit_prototypes(
            [*images.values()], [each.patient for each in images]
        )
        appearances = [self.layouts[entry].appearance for entry in train]
        card = self._card(train, appearances + [{FEATURES: each} for each in distances])
        return net.with_prototypes(prototypes), card

    def _whole_nets(self, runs: Sequence[Run]) -> list[Trained]:
        workers = self.reader.workers
        at_once = min(len(runs), room_for_runs(workers))
        scaling = scaling_for(workers, at_once)
        count = cast(int, scaling.num_workers)
        nets = [self.new_net(self.classes) for _ in runs]
        wanted = {entry: self.layouts[entry] for run in runs for entry in run.split.train}
        tiled, problems = write_tiles(
            wanted, self.reader.work / "tiles", workers, self.earlier_tiles
        )
        self.problems.extend(problems)

        def lead(index: int) -> tuple[list[ManifestRow], Location]:
            run, train = runs[index], self._usable(runs[index], set(tiled))
            validation = validation_split(train, self.recipe)
            patches = [
                sum(len(tiled[each].patches) for each in validation.train if each.label == label)
                for label in self.classes
            ]
            if sum(patches) < 2 * count:
                raise InputError(f"{sum(patches)} patches are too few; lower compute.train_workers")
            validated = sum(len(tiled[each].patches) for each in validation.test) >= count
            task = ClassificationTask(
                nets[index],
                self.recipe,
                (patches[0], patches[1]),
                count,
                validated=validated,
                random_labels=run.random_labels,
            )
            recipe = self.recipe.model_dump(include=set(Recipe.model_fields) - {"description"})
            key = recipe, self.strategy, self.classes, run.random_labels, inputs_fingerprint(train)
            folder = (
                self.reader.work
                / "training"
                / digest(code_digest(), self.reader.fallback_mpp, *key)
            )
            # A JPEG has about a byte per pixel.
            rows = max(task.schedule.batch_size, SHUFFLE_BYTES // self.strategy.input_px**2)
            parts = {TRAIN: validation.train} | ({VALIDATION: validation.test} if validated else {})
            tables = {
                name: tile_table([path for each in part for path in tiled[each].shards], count)
                for name, part in parts.items()
            }
            fit(
                TrainRun({CLASSIFIER: task}, folder, self.recipe.seed, {TRAIN: rows}),
                scaling,
                tables,
            )
            return train, folder

        trained = []
        results = workers.for_each("Training", lead, range(len(runs)), at_once)
        for run, fitted, (train, folder) in zip(runs, nets, results, strict=True):
            trunk = self._bundle(
                fitted.without_classes(), self._card([], []), f"trunk-{folder.name}"
            )
            sample = _sample(train)
            features = dict(zip(sample, self.reader.read(sample, trunk.scorer()), strict=True))
            net, card = self._guarded(fitted, train, features)
            model, test = self._bundle(net, card, folder.name), run.split.test
            readings = [each.load() for each in self.reader.read(test, model.scorer())]
            scored = list(map(self._scored, test, readings))
            trained.append(Trained(net, card, scored, folder / "tensorboard"))
        return trained

    def _usable(self, run: Run, readable: set[ManifestRow]) -> list[ManifestRow]:
        train = [entry for entry in run.split.train if entry in readable]
        if missing := set(self.classes) - {entry.label for entry in train}:
            raise InputError(f"no '{min(missing)}' image of {run.split.name} could be read")
        return train

    def _scored(self, entry: ManifestRow, reading: PatchScores) -> ScoredImage:
        return ScoredImage(entry, entry.label == self.classes[1], reading)

    def _card(self, train: list[ManifestRow], appearances: list[Appearance]) -> ClassifierCard:
        patients = [entry.patient for entry in train]
        trained_on = TrainedOn.of(self.recipe.description, patients, None, appearances)
        return ClassifierCard(classes=self.classes, strategy=self.strategy, trained_on=trained_on)

    def _bundle(self, net: ClassifierNet, card: ClassifierCard, name: str) -> Classifier:
        folder = self.reader.work / "models" / digest(name)
        write_bundle(folder, card, {CLASSIFIER: export_net(net, net.spec)})
        return Classifier.load(folder, self.reader.workers.device)


def _sample(entries: list[ManifestRow]) -> list[ManifestRow]:
    return entries[:: 1 + len(entries) // MOST_IMAGES]
