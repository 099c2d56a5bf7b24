"""Defines the dependencies and constrained types that the routes' signatures use."""

from typing import Annotated, Any

from fastapi import Depends, HTTPException, Path, Request
from pydantic import StringConstraints

from mucosa.libs.review.tables import User
from mucosa.libs.review.users import Role
from mucosa.serve.context import ServerContext


def allowed(*roles: Role) -> Any:
    """Returns a dependency that gives the signed-in user, or a 403 if they have none of `roles`."""

    async def check(request: Request) -> User:
        user: User = request.scope["user"]
        if user.role not in roles:
            raise HTTPException(403, f"this needs the role {' or '.join(roles)}")
        return user

    return Depends(check)


async def _context(request: Request) -> ServerContext:
    context: ServerContext = request.app.state.context
    return context


ContextDep = Annotated[ServerContext, Depends(_context)]
Anyone = Annotated[User, allowed(*Role)]
Admin = Annotated[User, allowed(Role.ADMIN)]
Caller = Annotated[User, allowed(Role.ADMIN, Role.CLIENT)]
Reviewer = Annotated[User, allowed(Role.EXPERT, Role.READER)]
Viewer = Annotated[User, allowed(Role.ADMIN, Role.EXPERT, Role.READER)]

# A number in a path must fit a database's integer column.
Number = Annotated[int, Path(ge=0, lt=2**31)]
ONE_LINE = r"^[^\x00-\x1f]*$"
Line = Annotated[str, StringConstraints(strip_whitespace=True, max_length=200, pattern=ONE_LINE)]
PathText = Annotated[str, StringConstraints(min_length=1, max_length=1000, pattern=ONE_LINE)]
Paragraph = Annotated[str, StringConstraints(max_length=4000, pattern=r"^[^\x00]*$")]
