"""Defines the tables of the review database.

The migrations make every table but `users` and `jobs` append-only.
"""

from datetime import UTC, datetime
from typing import Any

from sqlalchemy import JSON, DateTime, Dialect, ForeignKey, TypeDecorator, UniqueConstraint
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column


def now() -> datetime:
    """Returns the current time in UTC."""
    return datetime.now(UTC)


class UtcDateTime(TypeDecorator[datetime]):
    """Stores a time in UTC without its zone, which SQLite would drop."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        """Converts a time to UTC and removes its zone, for writing."""
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        """Marks a time that was read as UTC."""
        return value and value.replace(tzinfo=UTC)


class Row(DeclarativeBase):
    """Gives every table an id, and the time at which a row was added."""

    id: Mapped[int] = mapped_column(primary_key=True, sort_order=-1)
    at: Mapped[datetime] = mapped_column(UtcDateTime, default=now)


class User(Row):
    """Stores a person or a program that may use the server, with the digest of their token."""

    __tablename__ = "users"

    name: Mapped[str] = mapped_column(unique=True)
    role: Mapped[str]
    token_digest: Mapped[str | None] = mapped_column(unique=True)

    @property
    def revoked(self) -> bool:
        """Returns whether the user has no token, and so cannot sign in."""
        return self.token_digest is None


class Case(Row):
    """Stores one specimen of one run. A run that gives it another result adds another case."""

    __tablename__ = "cases"

    digest: Mapped[str] = mapped_column(unique=True)
    run: Mapped[str]
    kind: Mapped[str]
    name: Mapped[str]
    specimen: Mapped[str]
    status: Mapped[str]
    # This is the text of the case's dossier.json, from which `digest` is computed.
    dossier: Mapped[str] = mapped_column(deferred=True)


class Picture(Row):
    """Stores one JPEG or PNG of a case, under the name that a page asks for."""

    __tablename__ = "pictures"
    __table_args__ = (UniqueConstraint("case_id", "name"),)

    case_id: Mapped[int] = mapped_column(ForeignKey("cases.id"))
    name: Mapped[str]
    content: Mapped[bytes]


class ReviewerRow(Row):
    """Gives a table the case that a row is about, and the reviewer who made it."""

    __abstract__ = True

    case_id: Mapped[int] = mapped_column(ForeignKey("cases.id"), index=True)
    user_id: Mapped[int] = mapped_column(ForeignKey("users.id"))


class SetScore(ReviewerRow):
    """Stores one score of an image set. Scoring the set again adds a row."""

    __tablename__ = "scores"

    set_number: Mapped[int]
    score: Mapped[int]
    seconds: Mapped[float]


class Conclusion(ReviewerRow):
    """Stores a signed reading: its final scores, its outcome and the time that it took."""

    __tablename__ = "conclusions"
    __table_args__ = (UniqueConstraint("case_id", "user_id"),)

    rules: Mapped[str]
    scores: Mapped[list[int | None]] = mapped_column(JSON)
    adequacy: Mapped[str | None]
    outcome: Mapped[str]
    comment: Mapped[str]
    seconds: Mapped[float]


class Mark(ReviewerRow):
    """Stores a marked point, or a rectangle if it has a size, in level-0 pixels."""

    __tablename__ = "marks"

    slide: Mapped[int]
    kind: Mapped[str]
    x: Mapped[float]
    y: Mapped[float]
    width: Mapped[float]
    height: Mapped[float]


class JobRow(Row):
    """Stores one job of the server's queue, with its progress and the cases that it gave."""

    __tablename__ = "jobs"

    user_id: Mapped[int] = mapped_column(ForeignKey("users.id"))
    folder: Mapped[str]
    task: Mapped[str]
    settings: Mapped[dict[str, Any]] = mapped_column(JSON)
    state: Mapped[str] = mapped_column(index=True)
    # Each start is numbered, so that a runner whose job was started again can no longer write.
    starts: Mapped[int] = mapped_column(default=0)
    heard_at: Mapped[datetime] = mapped_column(UtcDateTime, default=now)
    progress: Mapped[dict[str, Any]] = mapped_column(JSON, default=dict)
    cases: Mapped[list[int]] = mapped_column(JSON, default=list)
    error: Mapped[str | None]
