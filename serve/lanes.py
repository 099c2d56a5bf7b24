"""Turns uploaded RCC files into the lanes and samples that `mrna score` would make of them."""

from dataclasses import dataclass, field
from pathlib import PureWindowsPath

from mucosa.libs.errors import InputError
from mucosa.libs.io.tables import Row, read_table
from mucosa.libs.mrna.formats.archives import lanes_in_archive
from mucosa.libs.mrna.formats.lane import Lane
from mucosa.libs.mrna.formats.rcc import looks_like_rcc, read_lane_or_error
from mucosa.libs.mrna.sources import COLUMNS, Source, require_unique
from mucosa.serve.uploads import Upload

MAX_LANES = 200
MAX_MANIFEST_BYTES = 1 << 20


@dataclass(frozen=True)
class LaneRequest:
    """Holds the RCC files of a request, and what is known about their samples.

    Either `sites` gives one patient's biopsy site for each file, or a manifest names the lanes.
    """

    files: list[Upload]
    sites: list[str] = field(default_factory=list)
    # These manifest columns apply to every lane: patient, visit, and the model's extras.
    columns: Row = field(default_factory=dict)
    manifest: Upload | None = None

    def source(self) -> Source:
        """Parses the files, and returns their lanes with a manifest row for each."""
        found: list[tuple[str, Lane | str]] = []
        for file in self.files:
            if file.name.lower().endswith(".zip") and not self.sites:
                found += lanes_in_archive(file.name, file.open, MAX_LANES)
            elif looks_like_rcc(file.name, file.open):
                found.append((file.name, read_lane_or_error(file.name, file.open)))
            else:
                raise InputError(f"{file.name} is no RCC file; a zip must be sent without sites")
            if len(found) > MAX_LANES:
                raise InputError(f"a request may hold {MAX_LANES} lanes")
        require_unique([name for name, _ in found], "the request")
        lanes = dict(found)
        rows = (
            self._rows_from_manifest(self.manifest, list(lanes))
            if self.manifest
            else self._rows_from_sites(list(lanes))
        )
        return Source({name: lanes.get(name, f"{name} was not sent") for name in rows}, rows)

    def _rows_from_sites(self, names: list[str]) -> dict[str, Row]:
        if not self.sites:
            return dict.fromkeys(names, self.columns)
        if len(self.sites) != len(names):
            raise InputError(f"there are {len(self.sites)} sites for {len(names)} files")
        return {
            name: {"patient": names[0], **self.columns, "site": site}
            for name, site in zip(names, self.sites, strict=True)
        }

    def _rows_from_manifest(self, manifest: Upload, sent: list[str]) -> dict[str, Row]:
        # A spreadsheet is an archive, and could unpack to any size.
        is_text = manifest.name.lower().endswith((".csv", ".tsv", ".txt"))
        if not is_text or len(manifest.content) > MAX_MANIFEST_BYTES or self.sites:
            raise InputError(
                "a manifest must be CSV or TSV of 1 MB at most, and sent without sites"
            )
        with manifest.on_disk() as path:
            rows = list(read_table(path, "path", COLUMNS).values())
        if not 0 < len(rows) <= MAX_LANES or not all("path" in row for row in rows):
            raise InputError(f"{manifest.name} must have 1 to {MAX_LANES} rows, each with a path")
        names = [_match_lane(row, sent) for row in rows]
        require_unique(names, manifest.name)
        return {name: self.columns | row for name, row in zip(names, rows, strict=True)}


def _match_lane(row: Row, sent: list[str]) -> str:
    """Returns the name of the uploaded lane that a row means, or else the row's own name for it.

    Only base names are compared, since files arrive without their folders.
    """
    name = row.get("lane", "") if row["path"].lower().endswith(".zip") else row["path"]
    matches = [lane for lane in sent if PureWindowsPath(lane).name == PureWindowsPath(name).name]
    return matches[0] if len(matches) == 1 else name or row["path"]
