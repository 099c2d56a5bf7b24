"""Defines where a server keeps its files, and which paths it may read."""

import os
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import select

from mucosa.conf.server import ServerSettings
from mucosa.libs.errors import InputError
from mucosa.libs.hca.rules import Rules
from mucosa.libs.io.files import PICTURES_MARKER, atomic_path, to_local_path, write_atomic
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
# Files of these formats name other files, which could lie outside the roots.
LINKING_FORMATS = {".vms", ".vmu"}


class OutOfBoundsError(InputError):
    """Reports a path that the server may not read. The API answers it with a 403."""


@dataclass(frozen=True)
class ServerContext:
    """Holds the folders, database and settings that the API and the job runner share."""

    folder: Path
    roots: tuple[Path, ...]
    database: Database
    rules: Rules
    largest_slide_bytes: int

    @classmethod
    def prepare(cls, settings: ServerSettings) -> "ServerContext":
        """Creates the server's folder, database and admin if needed, and adds `runs=` to review."""
        folder = to_local_path(settings.out, "out")
        require_persistent(folder)
        roots = [to_local_path(root, "roots").resolve() for root in settings.roots]
        if missing := [root for root in roots if not root.is_dir()]:
            raise InputError(f"roots= names {missing[0]}, which is no folder")
        if any(root.is_relative_to(folder.resolve()) for root in roots):
            raise InputError("out= holds a folder of roots=; give the server a folder of its own")
        folder.mkdir(0o700, parents=True, exist_ok=True)
        write_atomic(folder / PICTURES_MARKER, "")
        database = Database.of(folder, settings.database)
        database.migrate()
        largest_bytes = int(settings.largest_slide_gb * 1e9)
        context = cls(folder.resolve(), tuple(roots), database, settings.rules, largest_bytes)
        context._ensure_admin()
        for run in settings.runs:
            add_run(database, to_local_path(run, "runs"), run)
        return context

    @property
    def uploads(self) -> Path:
        """Returns the folder of uploaded slides."""
        return self.folder / "uploads"

    def job_folder(self, name: str) -> Path:
        """Returns the folder that holds a job's manifest and results."""
        return self.folder / "jobs" / name

    def find(self, text: str) -> Path:
        """Resolves a path that is under a root or the uploads, or is relative to one of them.

        A missing path and a forbidden one raise the same error, so a caller cannot probe for files.
        """
        for root in (*self.roots, self.uploads):
            path = Path(os.path.realpath(root / text))
            # A manifest would read a backslash as a path separator.
            is_plain = "://" not in text and "\\" not in str(path)
            # Unlike `Path.exists`, `os.path.exists` is false for a name that is too long.
            if is_plain and self._may_read(path) and os.path.exists(path):  # noqa: PTH110
                if path.suffix.lower() in LINKING_FORMATS:
                    raise OutOfBoundsError(f"{path.name} names other files; export it as a TIFF")
                if all(self._may_read(Path(str(file)).resolve()) for file in files_of(path)):
                    return path
        raise OutOfBoundsError(f"{text} is not under the folders that roots= opens to this server")

    def require_shared(self) -> None:
        """Refuses a cluster where any node cannot reach the roots, the folder or the database.

        A replica may land on any node, and must find the same reviews there.
        """
        ensure_worker()
        if node_count() == 1:
            return
        if self.database.is_sqlite:
            raise InputError("SQLite serves one node; on several, give database= a PostgreSQL URL")
        for node, fault in on_every_node(self._what_is_unreachable).items():
            if fault:
                raise InputError(f"the node at {node} cannot see {fault}")

    def _what_is_unreachable(self) -> str | None:
        if unseen := [root for root in self.roots if not root.is_dir()]:
            return f"{unseen[0]}; mount it at the same place on every node"
        try:
            token = (self.folder / ADMIN_TOKEN).read_text().strip()
        except OSError:
            return f"{self.folder}; put out= on a shared disk"
        try:
            with self.database.session() as session:
                admin = holder_of(session, token)
        except Exception:  # The database driver's message may quote the password.
            admin = None
        return None if admin else "the database; give database= an address that all can reach"

    def _may_read(self, path: Path) -> bool:
        # A root may contain the server's own folder, whose token and reviews must stay private.
        if path.is_relative_to(self.folder):
            return path.is_relative_to(self.uploads)
        return any(map(path.is_relative_to, self.roots))

    def _ensure_admin(self) -> None:
        """Issues the admin's token at the first start, and whenever its file has been deleted."""
        file = self.folder / ADMIN_TOKEN
        with self.database.session() as session:
            admin = session.scalar(select(User).filter_by(name=Role.ADMIN))
            if not (admin and file.exists()):
                admin = admin or User(name=Role.ADMIN, role=Role.ADMIN)
                session.add(admin)
                with atomic_path(file) as scratch:
                    scratch.touch(0o600)
                    scratch.write_text(issue_token(admin) + "\n")
