"""Who may do what. A token is shown once, and only its digest is kept."""

import hashlib
import secrets
from enum import StrEnum

from sqlalchemy import select
from sqlalchemy.orm import Session

from mucosa.libs.errors import InputError
from mucosa.libs.review.tables import User


class Role(StrEnum):
    ADMIN = "admin"  # sees every reading, and so scores none
    CLIENT = "client"  # a program that calls the models
    EXPERT = "expert"
    READER = "reader"


def issue_token(session: Session, name: str, role: Role) -> str:
    """To a new user, or in place of a known user's."""
    user = session.scalar(select(User).filter_by(name=name)) or User(name=name, role=role)
    if user.role != role:
        # Their readings were judged by the rules for that role.
        raise InputError(f"{name} has the role {user.role}, which cannot change; use another name")
    token = secrets.token_urlsafe(32)
    user.token_digest = _digest(token)
    session.add(user)
    return token


def holder_of(session: Session, token: str) -> User | None:
    return session.scalar(select(User).filter_by(token_digest=_digest(token)))


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()
