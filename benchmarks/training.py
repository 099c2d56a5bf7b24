"""Times `eoe train` with a whole ResNet50, against a plain torch loop and data in memory.

It runs on a GPU if there is one.
"""

import io
import itertools
import shutil
from collections.abc import Iterable

import pandas as pd
import timm
import torch
from PIL import Image
from torch.nn import functional
from torch.utils.data import DataLoader
from torchvision import transforms

from benchmarks.bench import Bench
from benchmarks.ceiling import seconds
from mucosa.libs.nets.pytorch.loop import mixed_precision
from mucosa.libs.parallel import usable_cores

BATCH_SIZE = 32
DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
STEPS = 100 if DEVICE.type == "cuda" else 6
USUAL_AUGMENTATION = transforms.Compose(
    [
        transforms.RandomAffine((0, 90), (0.09, 0.09), fill=255),
        transforms.RandomHorizontalFlip(),
        transforms.RandomVerticalFlip(),
        transforms.ColorJitter(0.3, 0.3, 0.3, 0.05),
        transforms.ToTensor(),
    ]
)


def rate(batches: Iterable[torch.Tensor], *, tuned: bool) -> float:
    """Returns the patches per second at which a ResNet50 trains on these batches.

    A `tuned` loop is channels-last, with a fused optimizer, in bfloat16 where the hardware has it.
    """
    layout = torch.channels_last if tuned else torch.contiguous_format
    net = timm.create_model("resnet50", num_classes=2).to(DEVICE, memory_format=layout)
    optimizer = torch.optim.AdamW(net.parameters(), fused=tuned)
    stream = iter(batches)
    labels = torch.arange(BATCH_SIZE, device=DEVICE) % 2

    def train(steps: int) -> float:
        for pixels in itertools.islice(stream, steps):
            with mixed_precision(DEVICE) if tuned else torch.enable_grad():
                loss = functional.cross_entropy(
                    net(pixels.to(DEVICE, memory_format=layout)), labels
                )
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        return loss.item()

    train(2)
    return STEPS * BATCH_SIZE / seconds(lambda: train(STEPS))


def decode(files: list[bytes]) -> torch.Tensor:
    """Decodes pictures, and returns them as a batch with torchvision's usual augmentation."""
    return torch.stack([USUAL_AUGMENTATION(Image.open(io.BytesIO(file))) for file in files])


def main(bench: Bench) -> None:
    """Prints the patches per second of the command and of the two loops."""
    out = bench.work / "whole-resnet50"
    shutil.rmtree(out, ignore_errors=True)
    keys = {"data": bench.data / "glas/manifest.csv", "epochs": 3, "watch_share": 0}
    timed = bench.job("eoe train", out=out, **keys)
    tiles = pd.read_parquet(out / ".work/tiles")["image"].tolist()
    # Each of the three epochs writes one file, so two epochs lie between the first and the last.
    first, *_, last = sorted(file.stat().st_mtime for file in (out / "tensorboard").iterdir())
    ours = 2 * (len(tiles) // BATCH_SIZE * BATCH_SIZE) / (last - first)
    loader = DataLoader(tiles * STEPS, BATCH_SIZE, num_workers=usable_cores(), collate_fn=decode)
    plain = rate(loader, tuned=False)
    ceiling = rate(itertools.repeat(decode(tiles[:BATCH_SIZE]).to(DEVICE)), tuned=True)
    print(f"On {DEVICE}: {timed}; {timed.summary['evaluation']['by_image']['accuracy']}")
    print(f"{ours:.1f} patches/s: {ours / plain:.2f} times the plain loop's {plain:.1f}, and")
    print(f"{ours / ceiling:.0%} of the {ceiling:.1f} on data in memory")
