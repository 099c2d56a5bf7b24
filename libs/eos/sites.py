"""Counts whole biopsy sites, for the command, the server's jobs and Python alike."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from mucosa.libs.bundle import STARTER
from mucosa.libs.eos.counting import Count, count_site, count_slide
from mucosa.libs.eos.detection import Detections, detect
from mucosa.libs.eos.model import EosModel
from mucosa.libs.eos.settings import Counting
from mucosa.libs.errors import explain
from mucosa.libs.manifest import ManifestRow, other_stain_notes, read_manifest
from mucosa.libs.status import conclude


class Site(NamedTuple):
    """Names the slides that share one peak count."""

    case: str
    visit: str
    name: str


@dataclass(frozen=True)
class SiteCount:
    """Holds the count of one site, and those of its slides."""

    site: Site
    peak: Count
    slides: list[Count]
    # This has a note on each slide of the site that is of another stain.
    left_out: list[str]


def count_sites(
    data: str, model: str = STARTER, settings: Counting | None = None, mpp: float | None = None
) -> list[SiteCount]:
    """Counts the sites of a slide, a folder or a manifest, as `mucosa eos count` does.

    `mpp` is the pixel size of slides that state none. A slide that fails raises no error, but makes
    its site's status `incomplete`.
    """
    loaded = EosModel.load(model)
    chosen = settings or Counting()

    def count(row: ManifestRow) -> Count:
        try:
            file = row.file(mpp)
            detections = file.require_unchanged(detect(file, loaded))
        except Exception as error:
            detections = Detections.failed(explain(error, row.name))
        return count_slide(row.name, detections, chosen)

    return pool_by_site(read_manifest(str(data)), count, chosen)


def pool_by_site(
    rows: Iterable[ManifestRow], count: Callable[[ManifestRow], Count], settings: Counting
) -> list[SiteCount]:
    """Returns the count of each site.

    `count` returns the count of one slide, and is not called for slides of another stain.
    """
    status, reasons = conclude([])
    no_slide = Count(slide="", status=status, field_mm2=settings.field_mm2, reasons=reasons)
    sites = []
    for site, own in by_site(rows).items():
        slides = [count(row) for row in own if not row.is_other_stain]
        sites.append(
            SiteCount(site, count_site(slides or [no_slide]), slides, other_stain_notes(own))
        )
    return sites


def by_site(rows: Iterable[ManifestRow]) -> dict[Site, list[ManifestRow]]:
    """Groups slides by their case, visit and site. Without a site, the specimen stands for it."""
    sites = defaultdict(list)
    for row in rows:
        sites[Site(row.specimen.case, row.visit, row.site or row.specimen.name)].append(row)
    return dict(sites)
