"""What optlab assumed or passed over while it read a spec."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_notes: ContextVar[list[str]] = ContextVar("notes")


class NoEffect(str):
    """A note that the framework ignores something the user wrote. `schedule check` reports it as a finding."""


class NoRate(str):
    """A note that nothing gives a rate, so the schedule is only a multiplier."""


def note(text: str) -> None:
    notes = _notes.get([])
    if text not in notes:
        notes.append(text)


@contextmanager
def collecting_notes() -> Iterator[list[str]]:
    notes: list[str] = []
    with _notes.set(notes):
        yield notes
