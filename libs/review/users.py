"""Defines the users' roles and tokens. A token is shown once, and only its digest is kept."""

import hashlib
import secrets
from enum import StrEnum

from sqlalchemy import select
from sqlalchemy.orm import Session

from mucosa.libs.review.tables import User


class Role(StrEnum):
    """Lists the roles that decide what a user may do."""

    # An admin sees every reading, and so may not score.
    ADMIN = "admin"
    # A client is a program that calls the models.
    CLIENT = "client"
    EXPERT = "expert"
    READER = "reader"


def issue_token(user: User) -> str:
    """Returns a new token for the user, which replaces any that they had."""
    token = secrets.token_urlsafe(32)
    user.token_digest = _digest(token)
    return token


def holder_of(session: Session, token: str) -> User | None:
    """Returns the user who has this token, or None if nobody has."""
    return session.scalar(select(User).filter_by(token_digest=_digest(token)))


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()
