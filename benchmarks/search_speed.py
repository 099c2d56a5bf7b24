"""Times `mucosa hca search` with its defaults, and a peer, on a slide tiled from real bowel.

    python -m benchmarks.search_speed BOWEL_FOLDER WORK_FOLDER --peer 'COMMAND {slide}'

The peer's command must print its own time, start-up left out, as "in 12.3 s".
"""

import argparse
import contextlib
import json
import re
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.tiled_slide import write_tiled_slide

PANELS = {"one": (3, 2), "ten": (10, 6)}


def time_search(slide: Path, *keys: str) -> float:
    with tempfile.TemporaryDirectory() as out:
        job = [sys.executable, "-m", "mucosa.ray_jobs.hca_search", f"data={slide}", f"out={out}"]
        started, largest = time.perf_counter(), 0
        with psutil.Popen([*job, *keys], stderr=subprocess.DEVNULL) as process:
            while process.poll() is None:
                with contextlib.suppress(psutil.Error):
                    family = [process, *process.children(recursive=True)]
                    largest = max(largest, *(each.memory_info().rss for each in family))
                time.sleep(0.1)
        whole = time.perf_counter() - started
        summary = json.loads(Path(out, "summary.json").read_text())
    (specimen,), seconds = summary["specimens"], float(summary["seconds"])
    tissue_mm2 = specimen["funnel"]["in_tissue"] * 0.5**2 / 1e6
    print(
        f"{slide.name} on {summary['workers']['kind']}: {tissue_mm2:.0f} mm² of tissue in "
        f"{seconds:.1f} s, start-up {whole - seconds:.1f} s more; largest process "
        f"{largest / 1e6:.0f} MB; status {specimen['status']}",
        flush=True,
    )
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bowel", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--peer")
    arguments = parser.parse_args()
    sources = sorted(arguments.bowel.glob("*.tif"))
    arguments.work.mkdir(parents=True, exist_ok=True)
    time_search(arguments.bowel / "ileum.tif")
    seconds = {}
    for name, panels in PANELS.items():
        if not (slide := arguments.work / f"{name}.tif").exists():
            write_tiled_slide(slide, sources, *panels)
        for compute in ("auto", "ray"):
            seconds[name, compute] = time_search(slide, f"compute={compute}")
    if arguments.peer:
        command = [
            word.format(slide=arguments.work / "one.tif") for word in shlex.split(arguments.peer)
        ]
        printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        peer = float(re.findall(r"in ([\d.]+) s", printed)[-1])
        print(f"The peer on one.tif: {peer:.1f} s")
        for compute in ("auto", "ray"):
            print(f"compute={compute}: {peer / seconds['one', compute]:.0f} times the peer")


if __name__ == "__main__":
    main()
