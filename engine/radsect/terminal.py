"""Makes users' text safe to print, so that a report cannot send commands to a terminal."""

import re

# Control characters but for the tab, the marks that reorder a line, and halves of surrogate pairs.
_UNSAFE = re.compile("[\x00-\x08\n-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(line: str) -> str:
    """One line, with U+FFFD in place of each character that a terminal would act on."""
    return _UNSAFE.sub("\ufffd", line)
