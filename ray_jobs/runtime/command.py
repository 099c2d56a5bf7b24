"""What happens around every job: help, the config, and the exit status."""

import sys
import traceback
from collections.abc import Callable, Sequence
from typing import TypeVar

from mucosa.conf.schema import Job
from mucosa.libs.errors import InputError, explain, is_storage_failure
from mucosa.ray_jobs.runtime.config import help_text, load_config

ALL_DONE, SOME_FAILED, NOT_STARTED, INTERRUPTED = 0, 1, 2, 130
HELP_FLAGS = {"--help", "-h"}
Config = TypeVar("Config", bound=Job)


def execute(schema: type[Config], run: Callable[[Config], int], arguments: Sequence[str]) -> int:
    if HELP_FLAGS & set(arguments):
        print(help_text(schema))
        return ALL_DONE
    try:
        return run(load_config(schema, arguments))
    except (InputError, OSError) as error:
        print(f"mucosa: {error}", file=sys.stderr)
    except KeyboardInterrupt:
        print("mucosa: stopped; the same command resumes", file=sys.stderr)
        return INTERRUPTED
    except Exception as error:
        # Python's own status would be 1, which here promises results for the other inputs.
        if is_storage_failure(error):
            print(f"mucosa: {explain(error, 'the storage')}", file=sys.stderr)
        else:
            traceback.print_exc()
    return NOT_STARTED
