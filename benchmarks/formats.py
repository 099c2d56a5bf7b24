"""Times the library's search, and its reading of tiles, on one tissue stored in many ways."""

from functools import partial
from pathlib import Path

from benchmarks.bench import Bench
from benchmarks.ceiling import beside_its_ceiling
from benchmarks.tiled_slide import STORAGES
from mucosa.libs.eoe.patches import tile_grid
from mucosa.libs.eoe.settings import Strategy
from mucosa.libs.eoe.tiles import READ_SIDE_PX
from mucosa.libs.hca.cascade import search_slide
from mucosa.libs.hca.model import load_model
from mucosa.libs.parallel import thread_map
from mucosa.libs.slides import open_slide

ABUTTING = Strategy(name="abutting", input_px=224, patch_px=224, stride=1)


def read_tiles(slide: Path) -> int:
    """Reads every 224 px tile of the slide's tissue, and returns their number."""
    patches, _ = tile_grid(ABUTTING, open_slide(slide).file)
    return sum(thread_map(lambda part: len(list(part.pictures())), patches.parts(READ_SIDE_PX)))


def main(bench: Bench) -> None:
    """Prints the speed of both for each way of storing a slide."""

    def search(slide: Path) -> None:
        survey = search_slide(open_slide(slide).file, model).survey
        assert not survey.problems, survey.problems

    model = load_model()
    for storage in STORAGES:
        for side in (1, 3):
            slide = bench.slide(side, side, storage)
            took, figures = beside_its_ceiling(partial(search, slide))
            peer = bench.peer("wsinfer", slide) if side == 1 else None
            beside = f", {peer.seconds / took:.0f} times WSInfer" if peer else ""
            print(f"{slide.stem}, search: {figures}{beside}")
        took, figures = beside_its_ceiling(partial(read_tiles, slide))
        rate = read_tiles(slide) / took
        peer = bench.peer("ratiopath", slide)
        beside = f", {rate * peer.seconds / peer.patches:.1f} times ratiopath" if peer else ""
        print(f"{slide.stem}, {rate:,.0f} tiles/s: {figures}{beside}")
