"""Identifies the release and its exact code. Results are reused only by the code that made them."""

import functools
import hashlib
from pathlib import Path

VERSION = "0.2.0"


@functools.cache
def code_digest() -> str:
    """Returns a digest of the library's source, which tells apart two commits of one release."""
    sources = sorted(Path(__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"\0".join(file.read_bytes() for file in sources)).hexdigest()
