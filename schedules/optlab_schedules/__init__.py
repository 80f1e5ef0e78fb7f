"""Learning-rate schedules as small frozen values. Needs only NumPy."""

from optlab_schedules.errors import SpecError
from optlab_schedules.schedule import Schedule

__all__ = ["Schedule", "SpecError"]
