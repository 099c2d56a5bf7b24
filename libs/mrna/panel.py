"""Puts a code set's probes in a fixed order: genes, then positive and negative controls."""

import functools
import logging
from collections import Counter
from collections.abc import Collection, Iterable

from pydantic import BaseModel

from mucosa.libs.arrays import Array
from mucosa.libs.errors import InputError
from mucosa.libs.mrna.formats.lane import ENDOGENOUS, HOUSEKEEPING, NEGATIVE, POSITIVE, Lane, Probes

# These usual reference genes serve where a table marks no housekeepers. B2M is left out,
# since inflammation raises it.
USUAL_HOUSEKEEPERS = {
    *("ABCF1", "ACTB", "ALAS1", "CLTC", "EEF1G", "G6PD", "GAPDH", "GUSB", "HPRT1", "OAZ1", "PGK1"),
    *("POLR1B", "POLR2A", "PPIA", "RPL19", "RPLP0", "SDHA", "TBP", "TUBB", "UBC", "YWHAZ"),
}

logger = logging.getLogger(__name__)


class Panel(BaseModel, frozen=True):
    """Holds the names of a code set's probes, grouped by their role."""

    code_set: str
    targets: tuple[str, ...]
    housekeepers: tuple[str, ...]
    # These are the code set's housekeepers that were not chosen.
    unused: tuple[str, ...]
    positives: tuple[str, ...]
    negatives: tuple[str, ...]

    @property
    def genes(self) -> tuple[str, ...]:
        """Returns the names of the targets, then of the chosen and the unused housekeepers."""
        return self.targets + self.housekeepers + self.unused

    @property
    def probes(self) -> tuple[str, ...]:
        """Returns the names of all probes, in the order that arrays of counts have."""
        return self.genes + self.positives + self.negatives

    def of_housekeepers(self, counts: Array) -> Array:
        """Selects the counts of the chosen housekeepers."""
        return counts[..., len(self.targets) : len(self.targets) + len(self.housekeepers)]

    def of_positives(self, counts: Array) -> Array:
        """Selects the counts of the positive controls."""
        return counts[..., len(self.genes) : len(self.genes) + len(self.positives)]

    def of_negatives(self, counts: Array) -> Array:
        """Selects the counts of the negative controls."""
        return counts[..., len(self.genes) + len(self.positives) :]

    def counts_of(self, lane: Lane, code_sets: Collection[str] = ()) -> Array:
        """Returns a lane's counts in this panel's order.

        It refuses a lane that lacks a probe, or whose code set is neither this one nor in
        `code_sets`.
        """
        if lane.code_set and self.code_set and lane.code_set not in (self.code_set, *code_sets):
            raise InputError(
                f"{lane.name} is from code set {lane.code_set}, not {self.code_set}; if their "
                "probes are the same, list it in code_sets="
            )
        order, missing = _probe_indices(self.probes, lane.probes)
        if missing:
            more = f" and {len(missing) - 1} more" if missing[1:] else ""
            raise InputError(f"{lane.name} lacks the probe {missing[0]}{more}")
        counts: Array = lane.counts[order]
        return counts


def panel_of(
    lanes: Iterable[Lane], housekeepers: Collection[str], code_sets: Collection[str]
) -> Panel:
    """Returns the panel that most of the lanes have."""
    lanes = list(lanes)
    lane_counts = Counter(lane.code_set for lane in lanes if lane.code_set not in code_sets)
    code_set, count = (lane_counts.most_common(1) or [(lanes[0].code_set, len(lanes))])[0]
    if 2 * count <= lane_counts.total():
        first = {lane.code_set: lane.name for lane in reversed(lanes)}
        listed = ", ".join(f"{name or 'none stated'} ({first[name]})" for name in lane_counts)
        raise InputError(f"the lanes mix code sets: {listed}; run each apart")
    layouts = Counter(lane.probes for lane in lanes if lane.code_set == code_set)
    probes = max(layouts, key=lambda layout: (layouts[layout], len(layout.names)))
    genes = {name.casefold(): name for name in probes.of_kind(ENDOGENOUS, HOUSEKEEPING)}
    if unknown := [name for name in housekeepers if name.casefold() not in genes]:
        raise InputError(f"housekeepers= names {unknown[0]}, which is not among the probes")
    chosen = tuple(dict.fromkeys(genes[name.casefold()] for name in housekeepers))
    chosen = chosen or probes.of_kind(HOUSEKEEPING) or _usual_housekeepers(probes, lanes[0].name)
    return Panel(
        code_set=code_set,
        targets=tuple(name for name in probes.of_kind(ENDOGENOUS) if name not in chosen),
        housekeepers=chosen,
        unused=tuple(name for name in probes.of_kind(HOUSEKEEPING) if name not in chosen),
        positives=tuple(sorted(probes.of_kind(POSITIVE))),
        negatives=tuple(sorted(probes.of_kind(NEGATIVE))),
    )


def _usual_housekeepers(probes: Probes, lane: str) -> tuple[str, ...]:
    found = tuple(name for name in probes.names if name.upper() in USUAL_HOUSEKEEPERS)
    if not found:
        raise InputError(f"{lane} marks no housekeepers; name them in housekeepers=[A, B]")
    logger.warning("No probe is marked as a housekeeper, so these serve: %s", ", ".join(found))
    return found


@functools.lru_cache(maxsize=16)
def _probe_indices(wanted: tuple[str, ...], probes: Probes) -> tuple[list[int], list[str]]:
    """Returns the index of each wanted probe, and the names of those that are missing."""
    indices = {name.casefold(): index for index, name in enumerate(probes.names)}
    missing = [name for name in wanted if name.casefold() not in indices]
    return [indices.get(name.casefold(), 0) for name in wanted], missing
