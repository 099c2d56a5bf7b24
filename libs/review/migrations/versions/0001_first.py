"""The first format."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision, down_revision = "1", None


def upgrade() -> None:
    def remark(table: str, *constraints: Any, **columns: Any) -> None:
        _create(table, *constraints, case_id=sa.ForeignKey("cases.id"), user_id=_user(), **columns)
        op.create_index(f"ix_{table}_case_id", table, ["case_id"])

    text, unique = sa.String, sa.UniqueConstraint
    _create(
        "users", unique("name"), unique("token_digest"), name=text, role=text, token_digest=text
    )
    about = dict.fromkeys(("digest", "run", "kind", "name", "specimen", "status", "dossier"), text)
    _create("cases", unique("digest"), **about)
    _create(
        "pictures",
        unique("case_id", "name"),
        case_id=sa.ForeignKey("cases.id"),
        name=text,
        content=sa.LargeBinary,
    )
    remark("scores", set_number=sa.Integer, score=sa.Integer, seconds=sa.Double)
    remark(
        "conclusions",
        unique("case_id", "user_id"),
        **dict.fromkeys(("rules", "adequacy", "outcome", "comment"), text),
        scores=sa.JSON,
        seconds=sa.Double,
    )
    box = dict.fromkeys(("x", "y", "width", "height"), sa.Double)
    remark("marks", slide=sa.Integer, kind=text, **box)
    _create(
        "jobs",
        user_id=_user(),
        **dict.fromkeys(("folder", "task", "state", "error"), text),
        settings=sa.JSON,
        progress=sa.JSON,
        cases=sa.JSON,
        starts=sa.Integer,
        heard_at=sa.DateTime,
    )
    op.create_index("ix_jobs_state", "jobs", ["state"])
    _append_only("cases", "pictures", "scores", "conclusions", "marks")


def _user() -> sa.ForeignKey:
    return sa.ForeignKey("users.id")


def _create(table: str, /, *constraints: Any, **columns: Any) -> None:
    optional = {"token_digest", "adequacy", "error"}
    op.create_table(
        table,
        sa.Column("id", sa.Integer, primary_key=True),
        *(
            sa.Column(name, sa.Integer, kind, nullable=False)
            if isinstance(kind, sa.ForeignKey)
            else sa.Column(name, kind, nullable=name in optional)
            for name, kind in {"at": sa.DateTime, **columns}.items()
        ),
        *constraints,
    )


def _append_only(*tables: str) -> None:
    refusal = "'reviews are never changed or deleted'"
    action = f"BEGIN SELECT RAISE(ABORT, {refusal}); END"
    if op.get_bind().dialect.name == "postgresql":
        body = f"BEGIN RAISE EXCEPTION {refusal}; END"
        op.execute(f"CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $${body}$$")
        action = "EXECUTE FUNCTION refuse()"
    for table in tables:
        for change in ("update", "delete"):
            op.execute(
                f"CREATE TRIGGER no_{change}_{table} BEFORE {change} ON {table} "
                f"FOR EACH ROW {action}"
            )
