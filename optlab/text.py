"""Users' text, made safe to show."""

import re

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Users' text stays text: a terminal escape in it is shown, not obeyed."""
    return text if text.isprintable() else _CONTROLS.sub(lambda control: repr(control[0])[1:-1], text)
