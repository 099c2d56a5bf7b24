"""The one error that is the user's to fix."""


class InputError(Exception):
    """Something is wrong with a file or a setting. The message names it, the cause and the fix."""


def explain(error: BaseException, subject: object) -> str:
    """One line for the user about any failure while working on `subject`."""
    if isinstance(error, InputError):
        return str(error)
    last_line = (str(error).strip().splitlines() or [""])[-1]
    return f"{subject} failed with {type(error).__name__}: {last_line}"


def is_storage_failure(error: BaseException) -> bool:
    """A disk or an object store is away, full or closed to us. The file itself may be sound."""
    package = type(error).__module__.partition(".")[0]
    return package in {"botocore", "aiobotocore", "aiohttp"} or (
        isinstance(error, OSError) and error.errno is not None
    )
