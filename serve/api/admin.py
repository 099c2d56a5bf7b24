"""Serves the routes for signing in, managing users, adding runs, the reader study and metrics."""

from typing import Annotated

from fastapi import APIRouter, Body, Request, Response
from fastapi.responses import HTMLResponse, PlainTextResponse
from pydantic import BaseModel, Field
from sqlalchemy import select

from mucosa.libs.errors import InputError
from mucosa.libs.reports.page import render
from mucosa.libs.review.case_store import add_run
from mucosa.libs.review.study import Study, reader_study
from mucosa.libs.review.tables import User
from mucosa.libs.review.users import Role, issue_token
from mucosa.serve.api.auth import COOKIE, token_of
from mucosa.serve.api.metrics import metrics_text
from mucosa.serve.api.types import Admin, Anyone, Caller, ContextDep, Line, Number, PathText

router = APIRouter(tags=["Administration"])


class Person(BaseModel, frozen=True, extra="forbid", from_attributes=True):
    """Holds the name and role of a user to add."""

    name: Line = Field(min_length=1)
    role: Role


class Account(Person, frozen=True):
    """Describes an existing user, without their token."""

    id: int
    revoked: bool


@router.get("/session")
def who_am_i(user: Anyone) -> Account:
    """Returns the caller's own account."""
    return Account.model_validate(user)


@router.post("/session", status_code=204)
def sign_in(request: Request, response: Response, _: Anyone) -> None:
    """Puts the caller's token into a cookie, which the review room's pages then use."""
    secure = request.url.scheme == "https"
    response.set_cookie(COOKIE, token_of(request), secure=secure, httponly=True, samesite="strict")


@router.delete("/session", status_code=204)
def sign_out(response: Response, _: Anyone) -> None:
    """Deletes the cookie. The token itself stays valid."""
    response.delete_cookie(COOKIE)


@router.get("/users")
def users(context: ContextDep, _: Admin) -> list[Account]:
    """Returns every account, including the revoked ones."""
    with context.database.session() as session:
        return list(map(Account.model_validate, session.scalars(select(User).order_by(User.id))))


@router.post("/users", status_code=201)
def add_user(person: Person, context: ContextDep, _: Admin) -> dict[str, str]:
    """Adds a user and returns their token, which is shown only this once."""
    with context.database.session() as session:
        if session.scalar(select(User).filter_by(name=person.name)):
            raise InputError(f"there is a user called {person.name} already")
        user = User(name=person.name, role=person.role)
        session.add(user)
        return {"token": issue_token(user)}


@router.post("/users/{user_id}/token")
def replace_token(user_id: Number, context: ContextDep, _: Admin) -> dict[str, str]:
    """Returns a new token for a user, and makes their earlier one invalid."""
    with context.database.session() as session:
        user = session.get_one(User, user_id)
        _refuse_first_admin(user.name)
        return {"token": issue_token(user)}


@router.delete("/users/{user_id}", status_code=204)
def revoke(user_id: Number, context: ContextDep, _: Admin) -> None:
    """Revokes a user's token. Their readings are kept."""
    with context.database.session() as session:
        user = session.get_one(User, user_id)
        _refuse_first_admin(user.name)
        user.token_digest = None


@router.post("/runs", status_code=201)
def review_run(
    folder: Annotated[PathText, Body(embed=True)], context: ContextDep, _: Caller
) -> list[int]:
    """Adds the out= of an `hca search` or `eos count` to the worklist, and returns its case ids."""
    return add_run(context.database, context.find(folder), folder)


@router.get("/study")
def study(context: ContextDep, _: Admin) -> Study:
    """Returns each reader's accuracy and their agreement, from all the signed readings."""
    return reader_study(context.database)


@router.get("/study.html", response_class=HTMLResponse)
def study_page(context: ContextDep, _: Admin) -> str:
    """Returns the reader study as a page."""
    return render("study", study=reader_study(context.database))


@router.get("/metrics", response_class=PlainTextResponse)
def metrics(context: ContextDep, _: Caller) -> bytes:
    """Returns the server's metrics in Prometheus's text format."""
    return metrics_text(context.database)


def _refuse_first_admin(name: str) -> None:
    if name == Role.ADMIN:
        raise InputError("to replace this token, delete admin.token and start the server again")
