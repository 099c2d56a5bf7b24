"""Reports a job's messages and progress to the person who runs it."""

import logging
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any

from rich import progress
from rich.console import Console

LOG_EVERY_S = 15

logger = logging.getLogger(__name__)


class _StderrHandler(logging.Handler):
    """Writes to the current `sys.stderr`, which a progress bar replaces while it is shown."""

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr, flush=True)


_handler = _StderrHandler()


def log_to_stderr() -> None:
    """Shows the messages of `logger` on standard error. Calling it again changes nothing.

    The warnings of `libs` need no handler, since Python prints those that have none.
    """
    logger.addHandler(_handler)
    logger.setLevel(logging.INFO)
    # ONNX Runtime's quantizer gives the root logger a handler, which would repeat every line.
    logger.propagate = False


def log_lines(*lines: str) -> None:
    """Logs each line as a message of its own."""
    for line in lines:
        logger.info("%s", line)


def log_result(headline: str, problems: Sequence[str]) -> None:
    """Logs a headline, with each of its problems indented below it."""
    log_lines(headline, *(f"  {problem}" for problem in problems))


class Progress:
    """Shows a progress bar in a terminal, and elsewhere logs a line now and then."""

    def __init__(self) -> None:
        self._tasks_done = 0
        # The server reports this as a job's progress.
        self.state: dict[str, object] = {}
        self._refresh: Callable[[], None] = lambda: None

    def watch(self, tasks: Sequence[Future[Any]]) -> None:
        """Counts each of these tasks when it finishes. The display calls them parts."""
        for task in tasks:
            task.add_done_callback(self._count_task)

    def _count_task(self, _: Future[Any]) -> None:
        self._tasks_done += 1
        self._refresh()

    @contextmanager
    def showing(self, title: str, total: int) -> Iterator[Callable[[], None]]:
        """Shows a stage of `total` items, and yields a function to call after each item."""
        console = Console(stderr=True)
        bar = progress.Progress(
            progress.TextColumn(title),
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TextColumn("{task.description}"),
            progress.TimeElapsedColumn(),
            console=console,
            transient=True,
            disable=not console.is_terminal,
        )
        bar_id = bar.add_task("", total=total)
        logged_at = time.monotonic()

        def refresh() -> None:
            nonlocal logged_at
            note = f"({self._tasks_done:,} parts done)" if self._tasks_done else ""
            bar.update(bar_id, description=note)
            done = int(bar.tasks[0].completed)
            self.state = {"stage": title, "done": done, "of": total, "parts": self._tasks_done}
            if bar.disable and time.monotonic() - logged_at > LOG_EVERY_S:
                logged_at = time.monotonic()
                log_lines(f"{title}: {done} of {total} {note}".strip())

        self._tasks_done = 0
        self._refresh = refresh
        with bar:
            refresh()

            def advance() -> None:
                bar.advance(bar_id)
                refresh()

            yield advance
            refresh()
