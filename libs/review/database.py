"""Opens the review database: SQLite in the server's folder, or PostgreSQL by URL."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from sqlalchemy import URL, Engine, create_engine, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError
from sqlalchemy.orm import Session

from mucosa.libs.errors import InputError

SQLITE_FILE = "reviews.sqlite"


@dataclass(frozen=True)
class Database:
    """Refers to the review database by its URL.

    It holds no connection, so it can be sent to another process, which makes its own.
    """

    url: URL = field(repr=False)

    @classmethod
    def of(cls, folder: Path, url: str | None) -> "Database":
        """Returns the PostgreSQL database at `url`, or without one the SQLite file in `folder`."""
        if not url:
            return cls(URL.create("sqlite", database=str(folder / SQLITE_FILE)))
        try:
            parsed = make_url(url)
            # An @ in the password puts the rest of it into the host, which errors would quote.
            if parsed.get_backend_name() in {"postgres", "postgresql"} and url.count("@") < 2:
                return cls(parsed.set(drivername="postgresql+psycopg"))
        except (ArgumentError, ValueError):
            pass
        raise InputError(
            "database= must be like postgresql://user@host/name; leave it out for SQLite"
        )

    @property
    def is_sqlite(self) -> bool:
        """Returns whether the database is a SQLite file."""
        return self.url.drivername == "sqlite"

    @contextmanager
    def session(self) -> Iterator[Session]:
        """Yields a session of one transaction, which is committed when the block ends."""
        with Session(_engine(self.url), expire_on_commit=False) as session, session.begin():
            yield session

    def migrate(self) -> None:
        """Creates the tables, or upgrades them to those of this release."""
        # Alembic is slow to import, and is needed only here.
        from alembic import command, config, util

        settings = config.Config()
        scripts = str(Path(__file__).with_name("migrations"))
        settings.set_main_option("script_location", scripts.replace("%", "%%"))
        try:
            with _engine(self.url).begin() as connection:
                # The lock lets one server migrate at a time, in a single transaction.
                lock = "BEGIN IMMEDIATE" if self.is_sqlite else "SELECT pg_advisory_xact_lock(1)"
                connection.exec_driver_sql(lock)
                settings.attributes["connection"] = connection
                command.upgrade(settings, "head")
        except util.CommandError as error:
            raise InputError("the database is from a later release; upgrade Mucosa") from error
        except DBAPIError as error:
            raise InputError(f"the database cannot be opened ({error.orig})") from None


@functools.cache
def _engine(url: URL) -> Engine:
    timeouts = {"timeout": 30} if url.drivername == "sqlite" else {"connect_timeout": 10}
    return create_engine(url, connect_args=timeouts, pool_pre_ping=True, max_overflow=40)
