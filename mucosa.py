"""Makes this checkout the `mucosa` package, so that `ray job submit --working-dir .` runs it."""

from pathlib import Path

__path__ = [str(Path(__file__).parent)]
