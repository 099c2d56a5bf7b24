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
from mucosa.libs.manifest import ManifestEntry, other_stain_notes, read_manifest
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

    def count(entry: ManifestEntry) -> Count:
        try:
            file = entry.file(mpp)
            detections = file.require_unchanged(detect(file, loaded))
        except Exception as error:
            detections = Detections.failed(explain(error, entry.name))
        return count_slide(entry.name, detections, chosen)

    return pool_by_site(read_manifest(str(data)), count, chosen)


def pool_by_site(
    entries: Iterable[ManifestEntry], count: Callable[[ManifestEntry], Count], settings: Counting
) -> list[SiteCount]:
    """Returns the count of each site.

    `count` returns the count of one slide, and is not called for slides of another stain.
    """
    status, reasons = conclude([])
    no_slide = Count(slide="", status=status, field_mm2=settings.field_mm2, reasons=reasons)
    sites = []
    for site, own in by_site(entries).items():
        slides = [count(entry) for entry in own if not entry.is_other_stain]
        sites.append(
            SiteCount(site, count_site(slides or [no_slide]), slides, other_stain_notes(own))
        )
    return sites


def by_site(entries: Iterable[ManifestEntry]) -> dict[Site, list[ManifestEntry]]:
    """Groups slides by their case, visit and site. Without a site, the specimen stands for it."""
    sites = defaultdict(list)
    for entry in entries:
        sites[Site(entry.specimen.case, entry.visit, entry.site or entry.specimen.name)].append(
            entry
        )
    return dict(sites)
