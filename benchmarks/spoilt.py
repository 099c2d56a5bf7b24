"""Counts and searches spoilt positives, and checks that the guards accept the corpus's slides."""

from collections import Counter

from benchmarks.bench import Bench, corpus_manifest
from mucosa.libs.domain_shift import shift_problems
from mucosa.libs.eos.model import EosModel
from mucosa.libs.manifest import read_manifest
from mucosa.libs.slides.tissue import appearance_of, find_tissue
from tests.support.spoilt import SPOILS, count_spoilt, search_spoilt

SEEDS = range(4)


def main(bench: Bench) -> None:
    """Prints the calls for each way of spoiling, and the corpus slides that a guard flags."""
    for name, spoil in {"unspoilt": None, **SPOILS}.items():
        counts = [count_spoilt(bench.data, bench.work, spoil, seed) for seed in SEEDS]
        print(name, dict(Counter(str(count.call or "no call") for count in counts)), flush=True)
        for seed in SEEDS[:2]:
            result = search_spoilt(bench.data, bench.work, spoil, seed)
            print(f"  search: {result.status}, best score {result.best_score}", flush=True)
    limits = EosModel.load().card.trained_on.limits
    for entry in read_manifest(str(corpus_manifest())):
        tissue = find_tissue(entry.file(None).open())
        unlike = shift_problems(entry.name, appearance_of(tissue), limits)
        if unlike or tissue.hidden.any():
            print(f"{entry.name}: {tissue.sections.mm2(tissue.hidden):.2f} mm² hidden", *unlike)
