"""Decides how far a result can be trusted. Only `ok` may ever support a negative finding."""

from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import Self

from pydantic import BaseModel


class Status(StrEnum):
    """Says whether a result rests on enough tissue, all of which was judged."""

    OK = "ok"
    INCOMPLETE = "incomplete"  # Some tissue could not be read or judged.
    INADEQUATE = "inadequate"  # There is no tissue, or too little of the layer that matters.

    @classmethod
    def of_parts(cls, parts: Iterable["Status"]) -> "Status":
        """Returns the status that all parts share, or `incomplete` if they differ.

        A part that shows too little, beside a sound one, may be the one that mattered. With no
        parts, the status is `inadequate`.
        """
        kinds = set(parts) or {cls.INADEQUATE}
        return kinds.pop() if len(kinds) == 1 else cls.INCOMPLETE


class SlideCoverage(BaseModel, frozen=True):
    """Records what could be judged of one slide, for the search, the count and the classifier."""

    # This is false if the slide gave no result at all.
    read: bool = True
    # This is true if it was read whole, and shows no tissue.
    blank: bool = False
    # This is true if it is so unlike the training tissue that even a positive call has no ground.
    unfamiliar: bool = False
    # These say why the slide, or a part of it, was not judged.
    problems: list[str] = []
    # This is true if another try may read what this one could not.
    retry: bool = False

    @classmethod
    def failed(cls, problem: str) -> Self:
        """Returns the coverage of a slide that gave no result, and is worth another try."""
        return cls(read=False, problems=[problem], retry=True)


def conclude(
    slides: Sequence[SlideCoverage], shortfalls: Sequence[str] = ()
) -> tuple[Status, list[str]]:
    """Returns the status of a result that rests on these slides, and the reasons for it.

    `shortfalls` say how the tissue that was judged is too little, or of the wrong kind.
    """
    status = Status.of_parts(map(_status_of, slides))
    reasons = [problem for slide in slides for problem in slide.problems]
    if not any(slide.read and not slide.blank for slide in slides):
        return status, reasons or ["it has no H&E slide"]
    if status == Status.OK and shortfalls:
        status = Status.INADEQUATE
    return status, [*reasons, *shortfalls]


def _status_of(slide: SlideCoverage) -> Status:
    if slide.blank:
        return Status.INADEQUATE
    return Status.INCOMPLETE if slide.problems else Status.OK
