"""What every benchmark is given: real data, a folder to work in, and ways to time things."""

import contextlib
import io
import json
import re
import shlex
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from benchmarks.tiled_slide import STORAGES, write_tiled_slide
from mucosa.libs.manifest import read_entries
from mucosa.libs.slides.write import write_slide
from mucosa.ray_jobs.cli import main as mucosa
from mucosa.ray_jobs.runtime.cluster import ray_cluster

CORPUS = Path(__file__).parents[1] / "corpus"


def corpus_manifest() -> Path:
    if not (CORPUS / "slides").is_dir():
        sys.exit("the corpus's slides are not here; corpus/README.md says how to clone them")
    return CORPUS / "manifest.csv"


@dataclass(frozen=True)
class Timed:
    whole_s: float
    driver_cpu_s: float
    driver_mb: float
    largest_mb: float
    summary: dict[str, Any]

    @property
    def work_s(self) -> float:
        """Without imports, Ray's start and the report."""
        return float(self.summary["seconds"])

    def __str__(self) -> str:
        work = f"{self.work_s:.1f} s of work, " if "seconds" in self.summary else ""
        return (
            f"{work}{self.whole_s:.1f} s in all; driver {self.driver_cpu_s:.1f} s of CPU and "
            f"{self.driver_mb:.0f} MB, largest process {self.largest_mb:.0f} MB"
        )


@dataclass(frozen=True)
class Bench:
    data: Path
    work: Path
    # Commands with a {slide}, which print "123 patches in 4.5 s" without their start-up.
    peers: dict[str, str]

    def slide(self, across: int, down: int, storage: str = "bowel") -> Path:
        """Real bowel, in panels of 3 mm."""
        if not (path := self.work / f"{storage}-{across}x{down}.tif").exists():
            sources = sorted(self.data.glob("bowel/*.tif"))
            write_tiled_slide(path, sources, across, down, STORAGES[storage])
        return path

    def corpus_slide(self, specimen: str) -> Path:
        """A slide of the corpus as a TIFF at 20×, since the peers cannot read Deep Zoom."""
        if not (path := self.work / f"{specimen}.tif").exists():
            entries = read_entries(str(corpus_manifest()))
            slide = (
                next(each for each in entries if each.specimen.name == specimen).file(None).open()
            )
            write_slide(path, slide.read(slide.bounds(0.5), 0.5), 0.5)
        return path

    def job(self, command: str, cores: int | None = None, **keys: object) -> Timed:
        """Runs the whole command, into a new folder unless `out` is given."""
        with tempfile.TemporaryDirectory(dir=self.work) as fresh:
            keys = {"out": fresh, **keys}
            module = f"mucosa.ray_jobs.{command.replace(' ', '_')}"
            words = [sys.executable, "-m", module, *(f"{k}={v}" for k, v in keys.items())]
            if cores:
                words = ["taskset", "--cpu-list", f"0-{cores - 1}", *words, f"compute.cpus={cores}"]
            started, sizes = time.perf_counter(), {}
            with (self.work / "last.log").open("w") as log, psutil.Popen(words, stderr=log) as job:
                while job.poll() is None:
                    with contextlib.suppress(psutil.Error):
                        for each in (job, *job.children(recursive=True)):
                            sizes[each.pid] = max(sizes.get(each.pid, 0), each.memory_info().rss)
                        driver_cpu_s = sum(job.cpu_times()[:2])
                        job.wait(0.25)
            whole_s = time.perf_counter() - started
            if not (summary := Path(str(keys["out"]), "summary.json")).exists():
                sys.exit((self.work / "last.log").read_text())
            megabytes = sizes[job.pid] / 1e6, max(sizes.values()) / 1e6
            return Timed(whole_s, driver_cpu_s, *megabytes, json.loads(summary.read_text()))

    def on_warm_ray(self, command: str, **keys: object) -> dict[str, Any]:
        """The summary of a run whose workers have already done a small one, as the peers' have."""
        with ray_cluster(None), tempfile.TemporaryDirectory(dir=self.work) as out:
            for name, data in (("small", self.data / "bowel/colon.tif"), ("timed", keys["data"])):
                words = (
                    f"{k}={v}" for k, v in {**keys, "data": data, "out": f"{out}/{name}"}.items()
                )
                with contextlib.redirect_stderr(io.StringIO()):
                    mucosa([*command.split(), *words])
            return dict(json.loads(Path(out, "timed/summary.json").read_text()))

    def peer(self, name: str, slide: Path) -> tuple[int, float] | None:
        """Its patches and seconds. A peer takes minutes, so what it printed is kept."""
        if name not in self.peers:
            return None
        if not (kept := self.work / f"{name}-{slide.stem}.txt").exists():
            words = [word.format(slide=slide) for word in shlex.split(self.peers[name])]
            kept.write_bytes(
                subprocess.run(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT).stdout
            )
        if not (found := re.findall(r"(\d+) patches in ([\d.]+) s", kept.read_text())):
            print(f"{name} failed on {slide.name}; see {kept}, and delete it to try again")
            return None
        patches, seconds = found[-1]
        print(f"{name} on {slide.name}: {patches} patches in {seconds} s")
        return int(patches), float(seconds)
