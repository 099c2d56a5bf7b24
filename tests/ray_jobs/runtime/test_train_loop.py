"""Tests the training loop on a real local Ray."""

import numpy as np
import pytest
import torch

from mucosa.conf.schema import Compute
from mucosa.libs.eoe.patches import tile_grid
from mucosa.libs.eoe.settings import Recipe, Strategy
from mucosa.libs.eoe.simulation import write_cohort
from mucosa.libs.eoe.training import TRAIN, VALIDATION, ClassificationTask
from mucosa.libs.errors import InputError
from mucosa.libs.manifest import read_manifest
from mucosa.libs.nets.pytorch.classifier import ClassifierNet
from mucosa.libs.nets.pytorch.task import Round
from mucosa.libs.nets.spec import ClassifierSpec
from mucosa.ray_jobs.runtime.train.loop import TrainRun
from mucosa.ray_jobs.runtime.train.trainer import fit, scaling_for
from mucosa.ray_jobs.runtime.workers.start import open_workers
from mucosa.ray_jobs.steps.eoe_tiles import tile_dataset, write_tiles

# This backbone has no batch norm.
SPEC = ClassifierSpec(backbone="test_convnext", classes=("non-EoE", "EoE"), side_px=64)


def test_two_workers_on_uneven_shards_act_as_one_and_stop_early(tmp_path):
    class RecordingTask(ClassificationTask):
        """Records what each worker saw. Its validation loss is best after the second round."""

        def augment(self, pixels):
            return pixels

        def losses(self, forward, training_round):
            batches = list(training_round.read_batches(TRAIN, training_round.batch_size))
            rank = torch.distributed.get_rank()
            before = {name: value.clone() for name, value in self.net.state_dict().items()}
            yield from super().losses(forward, Round(0, 1, 0, None, lambda *_: batches[:1]))
            seen = {
                "batch": batches[0],
                "batches": len(batches),
                "before": before,
                "after": self.net.state_dict(),
                "gradient": torch.cat([weight.grad.flatten() for weight in self.net.parameters()]),
            }
            torch.save(seen, tmp_path / f"{training_round.index}-{rank}.pt")

        def validation_loss(self, training_round):
            assert super().validation_loss(training_round)[1] == 1
            return torch.tensor([abs(training_round.index - 1.0), 1])

    entries = read_manifest(str(write_cohort(tmp_path / "in", "global", 3, seed=0)))
    strategy = Strategy(name="test", input_px=64, patch_px=448)
    layouts = {entry: tile_grid(strategy, entry.file(None))[0] for entry in entries}
    layouts[entries[2]] = layouts[entries[2]].only(0)
    recipe = Recipe(preset="default", epochs=9, batch_size=8, patience=0)
    task = RecordingTask(ClassifierNet(SPEC), recipe, (13, 12), 2, validated=True)
    compute = Compute(ray_from_mb=0, cpus=2, device="cpu", train_workers=2)
    with open_workers(compute, on_ray=True) as workers:
        tiled, _ = write_tiles(layouts, tmp_path / "tiles", workers)
        shards = [path for image in tiled.values() for path in image.shards]
        tables = {TRAIN: tile_dataset(shards, 2), VALIDATION: tile_dataset(shards, 2).limit(3)}
        fit(TrainRun({"net": task}, tmp_path / "run", 0, {TRAIN: 32}), scaling_for(workers), tables)
        workers.compute = compute.model_copy(update={"train_workers": 3})
        with pytest.raises(InputError, match="needs as many CPUs, and this machine has 2"):
            scaling_for(workers)

    assert sorted(path.stem for path in tmp_path.glob("*-0.pt")) == ["0-0", "1-0", "2-0"]
    first, second = (torch.load(tmp_path / f"1-{rank}.pt", weights_only=False) for rank in (0, 1))
    assert first["batches"] == second["batches"] == 3
    torch.testing.assert_close(first["after"], second["after"], rtol=0, atol=0)
    torch.testing.assert_close(task.net.state_dict(), first["after"], rtol=0, atol=0)

    joint = {
        key: np.concatenate([first["batch"][key], second["batch"][key]])
        for key in ("image", "label")
    }
    assert len(set(joint["image"])) == 8
    task.net.load_state_dict(first["before"])
    next(
        ClassificationTask.losses(task, task.net, Round(0, 1, 8, None, lambda *_: [joint]))
    ).backward()
    torch.nn.utils.clip_grad_norm_(task.net.parameters(), 5.0)
    alone = torch.cat([weight.grad.flatten() for weight in task.net.parameters()])
    # bfloat16, where the CPU has it, rounds to about a part in 200.
    assert (alone - first["gradient"]).norm() < 0.03 * alone.norm()
