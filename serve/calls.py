"""Calls between deployments, which outlive the death of a replica."""

import contextlib
from typing import Any

from ray.exceptions import RayActorError, RayTaskError

TRIES = 4


async def ask(method: Any, *arguments: object) -> Any:
    """`method` is a handle's. No model keeps state, so asking again is safe."""
    try:
        for _ in range(TRIES - 1):
            with contextlib.suppress(RayActorError):
                return await method.remote(*arguments)
        return await method.remote(*arguments)
    except RayTaskError as error:
        raise error.cause from None
