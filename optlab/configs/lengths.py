"""From a data set to the length of a run: what the stacks have in common."""

from collections.abc import Callable

from optlab.configs.config import Config
from optlab.specs.calls import Unknown
from optlab.specs.notes import note
from optlab.specs.overrides import Gaps, NoLength
from optlab.specs.request import Request


def divide_up(count: int, size: int) -> int:
    return -(-count // size)


def batches(count: int, size: int, drop_last: bool) -> int:
    return count // size if drop_last else divide_up(count, size)


def examples(config: Config, obstacles: list[Config]) -> int:
    """`--dataset-size`, unless one of these keys is on, and makes the number of batches depend on more than that."""
    for key in (key for key in obstacles if key.on):
        raise key.gap(
            "makes the run's length depend on more than the number of examples. "
            "Give the length with --steps N, or an epoch's with --steps-per-epoch N.",
            NoLength,
        )
    if config.request.dataset_size is None:
        raise config.root.gap(
            "the run's length is needed, and the config does not give it in updates. "
            "Give it with --steps N, or with --dataset-size N and --processes N.",
            NoLength,
        )
    return config.request.dataset_size


def processes(request: Request) -> int:
    if request.processes is None:
        note("one process is assumed; --processes gives the number of data-parallel ones")
    return request.processes or 1


def counted(config: Config, updates: int, **factors: int) -> int:
    """The updates in an epoch, with a note of what they came from."""
    origin = ", ".join(f"{name.replace('_', ' ')} {value}" for name, value in factors.items())
    if updates < 1:
        raise config.root.error(f"an epoch has no update ({origin}). Check --dataset-size.")
    note(f"an epoch is {updates} updates ({origin})")
    return updates


def limit(key: Config) -> int | None:
    """A number of epochs or updates that ends the run, and that no rate depends on. -1 is none."""
    if isinstance(key.data, Unknown):
        note(f"{key.path} is not known, so it does not end the run")
        return None
    count: int = key.get(int, -1)
    return count if count > 0 else None


def if_known(request: Request, length: Callable[[], int]) -> int | None:
    """A length that no rate depends on. A user who asked to have it worked out is told why it was not."""
    try:
        return length()
    except Gaps as error:
        if request.dataset_size:
            note(f"--dataset-size is not used: {error}")
        return None
