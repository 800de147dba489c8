"""Checks a pattern with RE2 itself."""

import pyarrow as pa
import pyarrow.compute as pc


def re2_complaint(pattern: str) -> str | None:
    try:
        pc.match_substring_regex(pa.array([""]), pattern)
    except (pa.ArrowInvalid, UnicodeError) as error:
        return str(error).removeprefix("Invalid regular expression: ")
    return None
