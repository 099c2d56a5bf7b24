"""Where a server keeps things, and where it may read."""

import os
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import select

from mucosa.conf.server import ServerSettings
from mucosa.libs.errors import InputError
from mucosa.libs.hca.rules import Rules
from mucosa.libs.io.files import PICTURES_MARKER, atomic_path, on_disk, write_atomic
from mucosa.libs.review.case_store import add_run
from mucosa.libs.review.database import Database
from mucosa.libs.review.tables import User
from mucosa.libs.review.users import Role, holder_of, issue_token
from mucosa.libs.slides.formats import files_of
from mucosa.ray_jobs.runtime.shared_storage import (
    ensure_worker,
    node_count,
    on_every_node,
    require_persistent,
)

ADMIN_TOKEN = "admin.token"
# These name other files inside themselves, wherever they like.
POINTING_FORMATS = {".vms", ".vmu"}


class OutOfBoundsError(InputError):
    pass


@dataclass(frozen=True)
class ServerContext:
    folder: Path
    roots: tuple[Path, ...]
    database: Database
    rules: Rules
    largest_slide_bytes: int

    @classmethod
    def prepare(cls, settings: ServerSettings) -> "ServerContext":
        require_persistent(folder := on_disk(settings.out, "out"))
        roots = [on_disk(each, "roots").resolve() for each in settings.roots]
        if missing := [root for root in roots if not root.is_dir()]:
            raise InputError(f"roots= names {missing[0]}, which is no folder")
        if any(root.is_relative_to(folder.resolve()) for root in roots):
            raise InputError("out= holds a folder of roots=; give the server a folder of its own")
        folder.mkdir(0o700, parents=True, exist_ok=True)
        write_atomic(folder / PICTURES_MARKER, "")
        database, largest = Database.of(folder, settings.database), settings.largest_slide_gb * 1e9
        database.migrate()
        context = cls(folder.resolve(), tuple(roots), database, settings.rules, int(largest))
        context._make_admin()
        for run in settings.runs:
            add_run(database, on_disk(run, "runs"), run)
        return context

    @property
    def uploads(self) -> Path:
        return self.folder / "uploads"

    def job_folder(self, name: str) -> Path:
        return self.folder / "jobs" / name

    def find(self, text: str) -> Path:
        """A path under a root, or relative to one. The missing and the barred look alike."""
        for root in (*self.roots, self.uploads):
            path = Path(os.path.realpath(root / text))
            # A manifest would read a backslash as a step in the path.
            is_plain = "://" not in text and "\\" not in str(path)
            # Unlike pathlib's, this is false for a name that is too long.
            if is_plain and self._holds(path) and os.path.exists(path):  # noqa: PTH110
                if path.suffix.lower() in POINTING_FORMATS:
                    raise OutOfBoundsError(f"{path.name} names other files; export it as a TIFF")
                if all(self._holds(Path(str(each)).resolve()) for each in files_of(path)):
                    return path
        raise OutOfBoundsError(f"{text} is not under the folders that roots= opens to this server")

    def require_shared(self) -> None:
        """A replica may land on any node, and must find the same reviews there."""
        ensure_worker()
        if node_count() == 1:
            return
        if self.database.is_sqlite:
            raise InputError("SQLite serves one node; on several, give database= a PostgreSQL URL")
        for node, fault in on_every_node(self._fault).items():
            if fault:
                raise InputError(f"the node at {node} cannot see {fault}")

    def _fault(self) -> str | None:
        if unseen := [root for root in self.roots if not root.is_dir()]:
            return f"{unseen[0]}; mount it at the same place on every node"
        try:
            token = (self.folder / ADMIN_TOKEN).read_text().strip()
        except OSError:
            return f"{self.folder}; put out= on a shared disk"
        try:
            with self.database.session() as session:
                known = holder_of(session, token)
        except Exception:  # whatever the driver raises, it may quote the password
            known = None
        return None if known else "the database; give database= an address that all can reach"

    def _holds(self, path: Path) -> bool:
        # A root may contain the server's own folder, whose token and reviews are not for reading.
        if path.is_relative_to(self.folder):
            return path.is_relative_to(self.uploads)
        return any(map(path.is_relative_to, self.roots))

    def _make_admin(self) -> None:
        """At the first start, and whenever the file has been deleted."""
        file = self.folder / ADMIN_TOKEN
        with self.database.session() as session:
            admin = session.scalar(select(User).filter_by(name=Role.ADMIN))
            if not (admin and file.exists()):
                session.add(admin := admin or User(name=Role.ADMIN, role=Role.ADMIN))
                with atomic_path(file) as scratch:
                    scratch.touch(0o600)
                    scratch.write_text(issue_token(admin) + "\n")
