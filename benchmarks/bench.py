"""Gives every benchmark its real data, a folder to work in, and ways to time commands."""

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
from mucosa.libs.manifest import read_manifest
from mucosa.libs.slides.write import write_slide
from mucosa.ray_jobs.cli import main as mucosa
from mucosa.ray_jobs.runtime.cluster import ray_cluster

CORPUS = Path(__file__).parents[1] / "corpus"


def corpus_manifest() -> Path:
    """Returns the corpus's manifest, or exits if its slides have not been cloned."""
    if not (CORPUS / "slides").is_dir():
        sys.exit("the corpus's slides are not here; corpus/README.md says how to clone them")
    return CORPUS / "manifest.csv"


@dataclass(frozen=True)
class Timed:
    """Holds the time, the peak memory and the summary of one run of a command."""

    whole_s: float
    driver_cpu_s: float
    driver_mb: float
    largest_mb: float
    summary: dict[str, Any]

    @property
    def work_s(self) -> float:
        """Returns the seconds of work, without imports, Ray's start and the report."""
        return float(self.summary["seconds"])

    def __str__(self) -> str:
        work = f"{self.work_s:.1f} s of work, " if "seconds" in self.summary else ""
        return (
            f"{work}{self.whole_s:.1f} s in all; driver {self.driver_cpu_s:.1f} s of CPU and "
            f"{self.driver_mb:.0f} MB, largest process {self.largest_mb:.0f} MB"
        )


@dataclass(frozen=True)
class PeerRun:
    """Holds how many patches another tool processed, and how long that took."""

    patches: int
    seconds: float


@dataclass(frozen=True)
class Bench:
    """Holds a benchmark's folders, and the commands of the tools that it compares with."""

    data: Path
    work: Path
    # Each command has a {slide} in it, and prints "123 patches in 4.5 s", not counting start-up.
    peers: dict[str, str]

    def slide(self, across: int, down: int, storage: str = "bowel") -> Path:
        """Returns a slide of real bowel in panels of 3 mm, which is written on first use."""
        path = self.work / f"{storage}-{across}x{down}.tif"
        if not path.exists():
            sources = sorted(self.data.glob("bowel/*.tif"))
            write_tiled_slide(path, sources, across, down, STORAGES[storage])
        return path

    def corpus_slide(self, specimen: str) -> Path:
        """Returns a slide of the corpus as a TIFF at 20×, since peers cannot read Deep Zoom."""
        path = self.work / f"{specimen}.tif"
        if not path.exists():
            entries = read_manifest(str(corpus_manifest()))
            entry = next(entry for entry in entries if entry.specimen.name == specimen)
            slide = entry.file(None).open()
            write_slide(path, slide.read(slide.bounds(0.5), 0.5), 0.5)
        return path

    def job(self, command: str, cores: int | None = None, **keys: object) -> Timed:
        """Times a whole command in its own process, with a new `out` unless one is given."""
        with tempfile.TemporaryDirectory(dir=self.work) as fresh:
            keys = {"out": fresh, **keys}
            module = f"mucosa.ray_jobs.{command.replace(' ', '_')}"
            words = [sys.executable, "-m", module, *(f"{k}={v}" for k, v in keys.items())]
            if cores:
                words = ["taskset", "--cpu-list", f"0-{cores - 1}", *words, f"compute.cpus={cores}"]
            peak_rss = {}
            started = time.perf_counter()
            with (self.work / "last.log").open("w") as log, psutil.Popen(words, stderr=log) as job:
                while job.poll() is None:
                    with contextlib.suppress(psutil.Error):
                        for process in (job, *job.children(recursive=True)):
                            rss = process.memory_info().rss
                            peak_rss[process.pid] = max(peak_rss.get(process.pid, 0), rss)
                        times = job.cpu_times()
                        driver_cpu_s = times.user + times.system
                        job.wait(0.25)
            whole_s = time.perf_counter() - started
            summary = Path(str(keys["out"]), "summary.json")
            if not summary.exists():
                sys.exit((self.work / "last.log").read_text())
            return Timed(
                whole_s=whole_s,
                driver_cpu_s=driver_cpu_s,
                driver_mb=peak_rss[job.pid] / 1e6,
                largest_mb=max(peak_rss.values()) / 1e6,
                summary=json.loads(summary.read_text()),
            )

    def on_warm_ray(self, command: str, **keys: object) -> dict[str, Any]:
        """Returns the summary of a run whose Ray workers have already done a small one.

        The peers' workers are warmed up in the same way.
        """
        with ray_cluster(None), tempfile.TemporaryDirectory(dir=self.work) as out:
            for name, data in (("small", self.data / "bowel/colon.tif"), ("timed", keys["data"])):
                words = (
                    f"{k}={v}" for k, v in {**keys, "data": data, "out": f"{out}/{name}"}.items()
                )
                with contextlib.redirect_stderr(io.StringIO()):
                    mucosa([*command.split(), *words])
            return dict(json.loads(Path(out, "timed/summary.json").read_text()))

    def peer(self, name: str, slide: Path) -> PeerRun | None:
        """Runs another tool on the slide, and returns None if it was not given or failed.

        A peer takes minutes, so its output is kept and reused.
        """
        if name not in self.peers:
            return None
        output = self.work / f"{name}-{slide.stem}.txt"
        if not output.exists():
            words = [word.format(slide=slide) for word in shlex.split(self.peers[name])]
            output.write_bytes(
                subprocess.run(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT).stdout
            )
        found = re.findall(r"(\d+) patches in ([\d.]+) s", output.read_text())
        if not found:
            print(f"{name} failed on {slide.name}; see {output}, and delete it to try again")
            return None
        patches, seconds = found[-1]
        print(f"{name} on {slide.name}: {patches} patches in {seconds} s")
        return PeerRun(int(patches), float(seconds))
