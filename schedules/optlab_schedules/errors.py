"""The one error that bad input raises."""

from collections.abc import Iterable
lazy from difflib import get_close_matches


class SpecError(ValueError):
    """Input that optlab refuses. The message gives the cause and the fix.

    Code that knows which `argument` is at fault names it, and binding then fills in the `place`.
    """

    def __init__(self, message: str, *, argument: str = "", place: str = "") -> None:
        super().__init__(message)
        self.message, self.argument, self.place = message, argument, place

    def __str__(self) -> str:
        return f"{self.place}: {self.message}" if self.place else self.message


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest of `choices`, or else lists them."""
    by_lower = {choice.lower(): choice for choice in choices}
    if nearest := get_close_matches(word.lower()[:100], by_lower, n=1):
        return f"Did you mean {by_lower[nearest[0]]}?"
    names = list(by_lower.values())
    return f"Choose from {', '.join(names[:30])}{', ...' * (len(names) > 30)}." if names else "There are none."


def brief(value: object, width: int = 60) -> str:
    """A value as a message quotes it."""
    text = value if isinstance(value, str) else repr(value)
    return text if len(text) <= width else text[: width - 3] + "..."
