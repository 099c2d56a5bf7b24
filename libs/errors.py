"""Defines the one error that is the user's to fix, and explains any failure to the user."""

import logging

logger = logging.getLogger(__name__)


class InputError(Exception):
    """Signals a fault in a file or a setting. The message names it, the cause and the fix."""


def explain(error: BaseException, subject: object) -> str:
    """Returns one line for the user about any failure while working on `subject`.

    A failure that neither the input nor the storage explains has its traceback logged.
    """
    if isinstance(error, InputError):
        return str(error)
    last_line = (str(error).strip().splitlines() or [type(error).__name__])[-1]
    if is_storage_failure(error):
        return f"{subject} failed: {last_line}"
    if isinstance(error, MemoryError):
        return f"the memory ran out during {subject}; use fewer cores or a larger machine"
    logger.error("Mucosa failed on %s", subject, exc_info=error)
    return f"Mucosa itself failed on {subject} ({last_line}); the log has the traceback"


def is_storage_failure(error: BaseException) -> bool:
    """Returns whether a disk or object store was unreachable, full or forbidden.

    The file itself may then be sound.
    """
    package = type(error).__module__.partition(".")[0]
    return package in {"botocore", "aiobotocore", "aiohttp"} or (
        isinstance(error, OSError) and error.errno is not None
    )
