"""Runs `mucosa GROUP VERB key=value ...` like `python -m mucosa.ray_jobs.GROUP_VERB ...`."""

import importlib
import sys
from collections.abc import Sequence

from mucosa.conf.schema import JOBS
from mucosa.libs.version import VERSION
from mucosa.ray_jobs.runtime.command import HELP_FLAGS, NOT_STARTED, execute


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs the command that the arguments name, or lists the commands, and returns the status."""
    words = list(sys.argv[1:] if arguments is None else arguments)
    if words == ["--version"]:
        print(f"mucosa {VERSION}")
        return 0
    for name, schema in JOBS.items():
        command = name.split("_")
        if words[: len(command)] == command:
            module = "mucosa.serve.__main__" if name == "serve" else f"mucosa.ray_jobs.{name}"
            # The job is imported only once its keys are valid, so that help is instant.
            return execute(
                schema,
                lambda config: importlib.import_module(module).run(config),  # noqa: B023
                words[len(command) :],
            )
    wants_help = not words or bool(HELP_FLAGS & set(words))
    lines = [f"  {name.replace('_', ' '):16}{schema.__doc__}" for name, schema in JOBS.items()]
    print(
        "Mucosa reads gut biopsies, for research."
        if wants_help
        else "mucosa: there is no such command",
        "\nusage: mucosa COMMAND key=value ...    (mucosa COMMAND --help lists the keys)\n",
        *lines,
        sep="\n",
        file=sys.stdout if wants_help else sys.stderr,
    )
    return 0 if wants_help else NOT_STARTED
