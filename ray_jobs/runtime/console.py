"""What a job tells the person who runs it."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any

from rich import progress
from rich.console import Console

LOG_EVERY_S = 15


def log_lines(*lines: str) -> None:
    for line in lines:
        print(line, file=sys.stderr, flush=True)


def log_result(headline: str, problems: Sequence[str]) -> None:
    log_lines(headline, *(f"  {each}" for each in problems))


class Progress:
    """A bar in a terminal; in a log, a line now and then."""

    def __init__(self) -> None:
        self._parts_done = 0
        self.state: dict[str, object] = {}
        self._refresh: Callable[[], None] = lambda: None

    def watch(self, parts: Sequence[Future[Any]]) -> None:
        for part in parts:
            part.add_done_callback(self._count_part)

    def _count_part(self, _: Future[Any]) -> None:
        self._parts_done += 1
        self._refresh()

    @contextmanager
    def showing(self, title: str, total: int) -> Iterator[Callable[[], None]]:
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
        task, logged_at = bar.add_task("", total=total), time.monotonic()

        def refresh() -> None:
            nonlocal logged_at
            parts = f"({self._parts_done:,} parts done)" if self._parts_done else ""
            bar.update(task, description=parts)
            done = int(bar.tasks[0].completed)
            self.state = {"stage": title, "done": done, "of": total, "parts": self._parts_done}
            if bar.disable and time.monotonic() - logged_at > LOG_EVERY_S:
                logged_at = time.monotonic()
                log_lines(f"{title}: {done} of {total} {parts}".strip())

        self._parts_done, self._refresh = 0, refresh
        with bar:
            refresh()

            def advance() -> None:
                bar.advance(task)
                refresh()

            yield advance
            refresh()
