"""The release, and the exact code of it. Finished work is reused only by the code that did it."""

import functools
import hashlib
from pathlib import Path

VERSION = "0.2.0"


@functools.cache
def code_digest() -> str:
    """Changes with any line of the library, as it does between two commits of one release."""
    sources = sorted(Path(__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"\0".join(each.read_bytes() for each in sources)).hexdigest()
