"""What the benchmarks share."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

FRAMEWORKS = Path(os.environ.get("OPTLAB_FRAMEWORKS", Path.home() / ".cache" / "optlab-frameworks"))


def best(work: Callable[[], object], repeats: int = 5) -> float:
    """The least of several times, after one run that loads or compiles whatever it needs."""
    times = []
    for _ in range(repeats + 1):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return min(times[1:])


def framework_python(environment: str) -> Path:
    """From tests/frameworks/setup.sh, or else this one, which may have the framework too."""
    python = FRAMEWORKS / environment / "bin" / "python"
    return python if python.exists() else Path(sys.executable)


def peer(environment: str, script: str, cases: Sequence[object]) -> list[float]:
    command = [framework_python(environment), Path(__file__).parent / "peers" / script, json.dumps(cases)]
    seconds: list[float] = json.loads(subprocess.check_output(command).splitlines()[-1])
    return seconds


def table(*header: str) -> Callable[..., None]:
    """Prints the head of a Markdown table, and returns the function that prints a row."""

    def row(*cells: object) -> None:
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)

    row(*header)
    row(*["---"] * len(header))
    return row


def ms(seconds: float) -> str:
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"
