"""Who may do what. A token is shown once, and only its digest is kept."""

import hashlib
import secrets
from enum import StrEnum

from sqlalchemy import select
from sqlalchemy.orm import Session

from mucosa.libs.review.tables import User


class Role(StrEnum):
    ADMIN = "admin"  # sees every reading, and so scores none
    CLIENT = "client"  # a program that calls the models
    EXPERT = "expert"
    READER = "reader"


def issue_token(user: User) -> str:
    """In place of any that they had."""
    user.token_digest = _digest(token := secrets.token_urlsafe(32))
    return token


def holder_of(session: Session, token: str) -> User | None:
    return session.scalar(select(User).filter_by(token_digest=_digest(token)))


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()
