"""Reads manifest columns out of file names."""

import re

from mucosa.libs.errors import InputError

FIELDS = ("patient", "case", "specimen", "site", "visit", "label", "stain", "scanner", "age")


def compile_pattern(pattern: str) -> re.Pattern[str]:
    """Compiles a pattern of file names to a regular expression with a group for each field.

    `{field}` captures text, and `*` skips it. Neither crosses a `/`.
    """
    parts = re.split(r"\{(\w*)\}", pattern)
    fields = parts[1::2]
    if not fields or not set(fields) <= set(FIELDS) or len(set(fields)) < len(fields):
        raise InputError(
            f"pattern={pattern} must name some of {', '.join(FIELDS)}, each once, "
            "as in pattern='{patient}_{specimen}_*'"
        )
    parts[::2] = [re.escape(text).replace(r"\*", "[^/]*") for text in parts[::2]]
    parts[1::2] = [f"(?P<{field}>[^/]+?)" for field in fields]
    return re.compile(rf"(?:.*/)?{''.join(parts)}(?:\.ome)?(?:\.\w+)?")
