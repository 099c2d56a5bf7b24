import functools
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

from mucosa.libs.cells.labels import read_labels
from mucosa.libs.cells.layers import segment, segment_parts
from mucosa.libs.cells.region_scan import verify_points
from mucosa.libs.cells.training.detection import DetectionTask
from mucosa.libs.hca.anatomy import BOWEL, CELL_RADIUS_UM, MUCOSA, MUSCULARIS, SEROSA, SUBMUCOSA
from mucosa.libs.hca.cascade import search_slide
from mucosa.libs.hca.model import PROPOSER, load_model
from mucosa.libs.hca.settings import TrainSettings
from mucosa.libs.hca.training import plan_segmenter
from mucosa.libs.manifest import read_entries
from mucosa.libs.nets.config import SMALL_BACKBONE, NetConfig
from mucosa.libs.nets.pytorch.runtime import TorchNet, restore, starting_net
from tests.helpers import fit_in_process


@pytest.fixture(scope="module")
def slide(cohort):
    return read_labels(read_entries(str(cohort / "manifest.csv"))[0], None, BOWEL, {})


def test_two_annotated_layers_are_learned_and_the_others_are_kept(slide, cartoon_model):
    """The two layers change places, so the earlier model gets both of them wrong."""
    swapped = {MUCOSA: slide.layers[SUBMUCOSA], SUBMUCOSA: slide.layers[MUCOSA]}
    schedule = NetConfig(
        backbone="", mpp=3, steps=150, rounds=1, batch_size=12, learning_rate=0.003
    )
    task, notes = plan_segmenter([replace(slide, layers=swapped)], schedule, cartoon_model)
    fit_in_process(task)

    net = TorchNet(task.net, task.net.spec)
    work = functools.partial(segment_parts, net, slide.file.open())
    layers = segment(net.spec, slide.tissue, work, map)
    for name, area in (slide.layers | swapped).items():
        assert slide.tissue.like(layers.mask(name)).at(slide.tissue_points(area)).mean() > 0.8, name
    assert f"mark no {MUSCULARIS}, {SEROSA};" in notes[0]


def test_a_bundle_of_format_1_still_finds_its_cells(demo, slide, tmp_path):
    """Its context model has four weights, and its map has four layers."""
    shutil.copytree(demo / "hca-train", tmp_path, dirs_exist_ok=True)
    document = json.loads((tmp_path / "model.json").read_text())
    document["format_version"] = 1
    for name in ("verifier_lead", "outside_plexuses"):
        del document["context"]["weights"][name]
    (tmp_path / "model.json").write_text(json.dumps(document))

    survey = search_slide(slide.file, load_model(tmp_path)).survey
    assert survey.funnel.likely == pytest.approx(len(slide.cells), abs=2)
    assert survey.submucosa_mm2 > 2


def test_a_student_learns_its_teachers_cells_where_none_is_labelled(slide, cartoon_model):
    schedule = TrainSettings().proposer.model_copy(
        update={"backbone": SMALL_BACKBONE, "weights": "none", "crop_px": 64}
        | {"steps": 100, "rounds": 1, "batch_size": 16, "learning_rate": 0.005}
    )
    teacher = restore(cartoon_model.stored_nets()[PROPOSER])
    student = starting_net(schedule, teacher.spec.classes, 4, None)
    # Crops are drawn at the cells, but every label there is unknown.
    hidden = DetectionTask(student, schedule, [slide], CELL_RADIUS_UM, teacher=teacher)
    loss = hidden._loss
    hidden._loss = lambda forward, pixels, heat, known: loss(forward, pixels, heat, known & False)
    fit_in_process(hidden)

    net, reader = TorchNet(student, student.spec), slide.file.open()
    on, off = (
        verify_points(net, reader, each)[0][:, 0] for each in (slide.cells, slide.cells + 20)
    )
    assert np.quantile(on, 0.1) > np.quantile(off, 0.9)
