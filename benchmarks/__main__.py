"""Runs the benchmarks named, or all that measure speed. Keep the machine idle meanwhile."""

import argparse
import importlib
import sys
from pathlib import Path

from benchmarks.bench import Bench

SPEED = (
    "search",
    "biopsies",
    "formats",
    "interfaces",
    "count",
    "tiles",
    "predict",
    "training",
    "mrna",
    "serving",
    "storage",
    "scale",
)
ACCURACY = ("cohorts", "nuclei", "eos_starter", "hca_starter", "spoilt", "feedback", "planted")

parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
parser.add_argument("data", type=Path, help="the folder of real data")
parser.add_argument("work", type=Path, help="for generated slides and models, which are reused")
parser.add_argument("names", nargs="*", default=SPEED, help=", ".join(SPEED + ACCURACY))
parser.add_argument("--peer", action="append", default=[], metavar="NAME='COMMAND {slide}'")
arguments = parser.parse_args()
arguments.work.mkdir(parents=True, exist_ok=True)
peers = dict(peer.split("=", 1) for peer in arguments.peer)
sys.stdout.reconfigure(line_buffering=True)
for name in arguments.names:
    print(f"== {name}")
    bench = Bench(arguments.data.resolve(), arguments.work.resolve(), peers)
    importlib.import_module(f"benchmarks.{name}").main(bench)
