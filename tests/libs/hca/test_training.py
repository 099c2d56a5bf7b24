import functools
import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import safetensors.torch
import torch

from mucosa.libs.bundle import write_bundle
from mucosa.libs.cells.labels import read_labels
from mucosa.libs.cells.layers import segment, segment_parts
from mucosa.libs.cells.region_scan import verify_points
from mucosa.libs.cells.slide_scan import SEGMENTER
from mucosa.libs.cells.training.detection import DetectionTask
from mucosa.libs.hca.anatomy import (
    BOWEL,
    CELL_RADIUS_UM,
    GANGLION,
    MUCOSA,
    MUSCULARIS,
    SEROSA,
    SUBMUCOSA,
)
from mucosa.libs.hca.cascade import search_slide
from mucosa.libs.hca.settings import TrainSettings
from mucosa.libs.hca.simulation import write_wall
from mucosa.libs.hca.training.train import plan_segmenter
from mucosa.libs.manifest import ManifestEntry
from mucosa.libs.nets.config import SMALL_BACKBONE, NetConfig
from mucosa.libs.nets.pytorch.runtime import TorchNet, starting_net
from mucosa.libs.nets.spec import StoredNet
from tests.helpers import fit_in_process
from tests.support.stand_in import CARD, stand_in_model


@pytest.fixture(scope="module")
def slide(tmp_path_factory):
    path = tmp_path_factory.mktemp("wall") / "a.tif"
    write_wall(path, cell_count=40, seed=0)
    row = replace(ManifestEntry.alone(path.name, path), annotations=path.with_suffix(".geojson"))
    return read_labels(row, None, BOWEL, {})


@pytest.fixture
def earlier(slide):
    """Stands in for a model whose segmenter has learned all four layers, as in the demo."""
    config = NetConfig(
        backbone=SMALL_BACKBONE,
        weights="none",
        mpp=3,
        steps=240,
        rounds=2,
        batch_size=12,
        crop_px=128,
        learning_rate=0.005,
    )
    torch.manual_seed(0)
    task, _ = plan_segmenter([slide], config, None)
    fit_in_process(task)
    stored = StoredNet(task.net.spec, safetensors.torch.save(task.net.state_dict()), b"")
    return SimpleNamespace(card=CARD, stored_nets=lambda: {SEGMENTER: stored})


def test_two_annotated_layers_are_learned_and_the_others_are_kept(slide, earlier):
    """The two layers change places, so the earlier model gets both of them wrong."""
    swapped = {MUCOSA: slide.layers[SUBMUCOSA], SUBMUCOSA: slide.layers[MUCOSA]}
    config = NetConfig(backbone="", mpp=3, steps=150, rounds=1, batch_size=12, learning_rate=0.003)
    task, notes = plan_segmenter([replace(slide, layers=swapped)], config, earlier)
    fit_in_process(task)

    net = TorchNet(task.net, task.net.spec)
    work = functools.partial(segment_parts, net, slide.file.open())
    layers = segment(net.spec, slide.tissue, work, map)
    for name, area in (slide.layers | swapped).items():
        assert (
            slide.tissue.with_values(layers.mask(name)).at(slide.tissue_points_um(area)).mean()
            > 0.8
        ), name
    assert f"mark no {MUSCULARIS}, {SEROSA};" in notes[0]


def test_a_bundle_of_format_1_still_finds_its_cells(slide, tmp_path):
    """Its context model has four weights, and its map has four layers."""
    stand_in = stand_in_model()
    nets = {name: StoredNet(spec, b"", b"") for name, spec in stand_in.specs.items()}
    write_bundle(tmp_path, stand_in.card, nets)
    document = json.loads((tmp_path / "model.json").read_text())
    document["format_version"] = 1
    for name in ("verifier_lead", "outside_plexuses"):
        del document["context"]["weights"][name]
    (tmp_path / "model.json").write_text(json.dumps(document))

    survey = search_slide(slide.file, type(stand_in).load(tmp_path)).survey
    assert survey.funnel.likely == pytest.approx(len(slide.cells), abs=2)
    assert survey.submucosa_mm2 > 2


def test_a_student_learns_its_teachers_cells_where_none_is_labelled(slide):
    config = TrainSettings().proposer.model_copy(
        update={"backbone": SMALL_BACKBONE, "weights": "none", "crop_px": 64}
        | {"steps": 100, "rounds": 1, "batch_size": 16, "learning_rate": 0.005}
    )
    torch.manual_seed(0)
    teacher = starting_net(config, (GANGLION,), 4, None)
    fit_in_process(DetectionTask(teacher, config, [slide], CELL_RADIUS_UM))

    student = starting_net(config, (GANGLION,), 4, None)
    # Crops are drawn at the cells, but every label there is unknown.
    task = DetectionTask(student, config, [slide], CELL_RADIUS_UM, teacher=teacher.eval())
    loss = task._loss
    task._loss = lambda forward, pixels, heat, known: loss(forward, pixels, heat, known & False)
    fit_in_process(task)

    net = TorchNet(student, student.spec)
    on_cells, _ = verify_points(net, slide.file.open(), slide.cells)
    beside_cells, _ = verify_points(net, slide.file.open(), slide.cells + 20)
    assert np.quantile(on_cells.logits, 0.1) > np.quantile(beside_cells.logits, 0.9)
