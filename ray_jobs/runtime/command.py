"""Runs a job as a command, with its help, its config and its exit status."""

import traceback
from collections.abc import Callable, Sequence
from typing import TypeVar

from mucosa.conf.schema import Job
from mucosa.libs.errors import InputError, explain, is_storage_failure
from mucosa.ray_jobs.runtime.config import help_text, load_config
from mucosa.ray_jobs.runtime.console import log_to_stderr, logger

# These are the exit statuses of every command.
ALL_DONE = 0
SOME_FAILED = 1
NOT_STARTED = 2
INTERRUPTED = 130

HELP_FLAGS = {"--help", "-h"}
Config = TypeVar("Config", bound=Job)


def execute(schema: type[Config], run: Callable[[Config], int], arguments: Sequence[str]) -> int:
    """Calls `run` with the config that `arguments` give, and returns the exit status.

    With a help flag, it prints the job's help instead. A failure is reported on standard error.
    """
    if HELP_FLAGS & set(arguments):
        print(help_text(schema))
        return ALL_DONE
    log_to_stderr()
    try:
        return run(load_config(schema, arguments))
    except (InputError, OSError) as error:
        logger.error("mucosa: %s", error)
    except KeyboardInterrupt:
        logger.error("mucosa: stopped; the same command resumes")
        return INTERRUPTED
    except Exception as error:
        # An uncaught error would exit with 1, which here means that the other inputs have results.
        if is_storage_failure(error):
            logger.error("mucosa: %s", explain(error, "the storage"))
        else:
            traceback.print_exc()
    return NOT_STARTED
