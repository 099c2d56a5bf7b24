"""The review database. Its migrations make every table but `users` and `jobs` append-only."""

from datetime import UTC, datetime
from typing import Any

from sqlalchemy import JSON, DateTime, Dialect, ForeignKey, TypeDecorator, UniqueConstraint
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column


def now() -> datetime:
    return datetime.now(UTC)


class UtcDateTime(TypeDecorator[datetime]):
    """Stored in UTC without saying so, since SQLite would forget a zone."""

    impl, cache_ok = DateTime, True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


class Row(DeclarativeBase):
    id: Mapped[int] = mapped_column(primary_key=True, sort_order=-1)
    at: Mapped[datetime] = mapped_column(UtcDateTime, default=now)


class User(Row):
    __tablename__ = "users"

    name: Mapped[str] = mapped_column(unique=True)
    role: Mapped[str]
    token_digest: Mapped[str | None] = mapped_column(unique=True)

    @property
    def revoked(self) -> bool:
        return self.token_digest is None


class Case(Row):
    """One specimen of one run. Another run of it is another case."""

    __tablename__ = "cases"

    digest: Mapped[str] = mapped_column(unique=True)
    run: Mapped[str]
    kind: Mapped[str]
    name: Mapped[str]
    specimen: Mapped[str]
    status: Mapped[str]
    dossier: Mapped[str] = mapped_column(deferred=True)


class Picture(Row):
    __tablename__ = "pictures"
    __table_args__ = (UniqueConstraint("case_id", "name"),)

    case_id: Mapped[int] = mapped_column(ForeignKey("cases.id"))
    name: Mapped[str]
    content: Mapped[bytes]


class ReviewerRow(Row):
    __abstract__ = True

    case_id: Mapped[int] = mapped_column(ForeignKey("cases.id"), index=True)
    user_id: Mapped[int] = mapped_column(ForeignKey("users.id"))


class SetScore(ReviewerRow):
    __tablename__ = "scores"

    set_number: Mapped[int]
    score: Mapped[int]
    seconds: Mapped[float]


class Conclusion(ReviewerRow):
    __tablename__ = "conclusions"
    __table_args__ = (UniqueConstraint("case_id", "user_id"),)

    rules: Mapped[str]
    scores: Mapped[list[int | None]] = mapped_column(JSON)
    adequacy: Mapped[str | None]
    outcome: Mapped[str]
    comment: Mapped[str]
    seconds: Mapped[float]


class Mark(ReviewerRow):
    """A point, or with a size a rectangle, in level-0 pixels."""

    __tablename__ = "marks"

    slide: Mapped[int]
    kind: Mapped[str]
    x: Mapped[float]
    y: Mapped[float]
    width: Mapped[float]
    height: Mapped[float]


class JobRow(Row):
    __tablename__ = "jobs"

    user_id: Mapped[int] = mapped_column(ForeignKey("users.id"))
    folder: Mapped[str]
    task: Mapped[str]
    settings: Mapped[dict[str, Any]] = mapped_column(JSON)
    state: Mapped[str] = mapped_column(index=True)
    # Each start is numbered, so that a runner that was given up for dead cannot write.
    starts: Mapped[int] = mapped_column(default=0)
    heard_at: Mapped[datetime] = mapped_column(UtcDateTime, default=now)
    progress: Mapped[dict[str, Any]] = mapped_column(JSON, default=dict)
    cases: Mapped[list[int]] = mapped_column(JSON, default=list)
    error: Mapped[str | None]
