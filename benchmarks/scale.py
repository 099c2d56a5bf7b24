"""Times a search at the paper's scale, and one of many small slides.

The paper's scale is one case of 100 slides of 205 megapixels.
"""

from pathlib import Path

from benchmarks.bench import Bench
from benchmarks.tiled_slide import write_case
from mucosa.libs.io.files import link_or_copy
from mucosa.libs.slides import Box, open_slide
from mucosa.libs.slides.write import write_slide

SIZE_PX = 14336, 14336


def write_manifest(path: Path, slides: list[Path], per_case: int) -> Path:
    """Writes a manifest with `per_case` slides for each patient, and returns its path."""
    rows = (f"{slide},case-{number // per_case}" for number, slide in enumerate(slides))
    path.write_text("\n".join(["path,patient", *rows]))
    return path


def main(bench: Bench) -> None:
    """Prints the time and the memory of each search on Ray."""
    folder = bench.work / "case"
    folder.mkdir(exist_ok=True)
    slides = sorted(write_case(folder, sorted(bench.data.glob("bowel/*.tif")), 100, SIZE_PX))
    for count, workers in ((20, 1), (20, 2), (10, 2), (100, 2)):
        data = write_manifest(folder / f"{count}.csv", slides[:count], count)
        timed = bench.job("hca search", workers, data=data, compute="ray")
        (result,) = timed.summary["specimens"]
        positions = result["funnel"]["positions"]
        tissue = result["funnel"]["in_tissue"]
        print(
            f"{count} slides on {workers} cores, {positions / 1e9:.1f} billion positions, "
            f"{tissue / positions:.0%} tissue, {result['status']}: {timed}"
        )

    small = open_slide(bench.data / "bowel/ileum.tif").read(Box(3000, 5000, 256, 256))
    first = bench.work / "small.tif"
    write_slide(first, small, 0.5)
    copies = [bench.work / f"small/{number}.tif" for number in range(10_000)]
    for copy in copies:
        link_or_copy(first, copy)
    for count in (1000, 10_000):
        data = write_manifest(bench.work / "small.csv", copies[:count], 50)
        print(f"{count:,} small slides: {bench.job('hca search', data=data, compute='ray')}")
