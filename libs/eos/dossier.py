"""A slide's peak field, as the review room gets it."""

from typing import Literal

from mucosa.libs.eos.counting import Count, cells_in_field
from mucosa.libs.eos.detection import Detections
from mucosa.libs.eos.model import EosModel
from mucosa.libs.manifest import Entry
from mucosa.libs.review.dossier import Dossier, Sheet


class CountDossier(Dossier, frozen=True):
    """Its spots are the cells of the peak field."""

    kind: Literal["eos"] = "eos"
    count: Count
    threshold: int


def count_dossier(
    entry: Entry,
    found: Detections,
    count: Count,
    threshold: int,
    model: EosModel,
    left_out: list[str],
) -> CountDossier:
    ground, cells = found.ground, cells_in_field(found, count)
    size = ground.size if ground.read else None
    return CountDossier.of(
        entry,
        model,
        specimen=" · ".join(filter(None, (entry.visit, entry.site, entry.path.name))),
        record=entry.label,
        status=count.status,
        reasons=count.reasons,
        left_out=left_out,
        slides=[
            Sheet.of(entry, ground.fingerprint, mpp=ground.mpp, size=size, origin=ground.origin)
        ],
        spots=cells.assign(slide=0).to_dict("records"),
        pictures={},
        count=count,
        threshold=threshold,
    )
