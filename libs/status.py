"""How far a result can be trusted. Only `ok` may ever support a negative finding."""

from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import Self

from pydantic import BaseModel


class Status(StrEnum):
    OK = "ok"
    INCOMPLETE = "incomplete"  # some tissue could not be read or judged
    INADEQUATE = "inadequate"  # no tissue, or too little of the layer that matters

    @classmethod
    def of_parts(cls, parts: Iterable["Status"]) -> "Status":
        """A part that shows too little, beside a sound one, may be the one that mattered."""
        kinds = set(parts) or {cls.INADEQUATE}
        return kinds.pop() if len(kinds) == 1 else cls.INCOMPLETE


class SlideCoverage(BaseModel, frozen=True, ser_json_bytes="base64", val_json_bytes="base64"):
    """What could be judged of one slide. The search, the count and the classifier all keep one."""

    # False if the slide gave no result at all.
    read: bool = True
    # True if it was read whole, and shows no tissue.
    blank: bool = False
    # True if it is so unlike the model's training tissue that even a positive call has no ground.
    unfamiliar: bool = False
    # Why the slide, or a part of it, was not judged.
    problems: list[str] = []
    # True if another try may read what this one could not.
    retry: bool = False

    @classmethod
    def failed(cls, problem: str) -> Self:
        return cls(read=False, problems=[problem], retry=True)


def conclude(
    slides: Sequence[SlideCoverage], shortfalls: Sequence[str] = ()
) -> tuple[Status, list[str]]:
    """Returns the status of a result that rests on these slides, and the reasons for it.

    `shortfalls` say how the tissue that was judged is too little, or of the wrong kind.
    """
    status = Status.of_parts(
        Status.INADEQUATE if each.blank else Status.INCOMPLETE if each.problems else Status.OK
        for each in slides
    )
    reasons = [problem for each in slides for problem in each.problems]
    if not any(each.read and not each.blank for each in slides):
        return status, reasons or ["it has no H&E slide"]
    is_short = status == Status.OK and shortfalls
    return Status.INADEQUATE if is_short else status, [*reasons, *shortfalls]
