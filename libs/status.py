"""How far a result can be trusted. Only `ok` may ever support a negative finding."""

from enum import StrEnum


class Status(StrEnum):
    OK = "ok"
    INCOMPLETE = "incomplete"  # some tissue could not be read, or is badly blurred
    INADEQUATE = "inadequate"  # no tissue, or too little of the layer that matters
