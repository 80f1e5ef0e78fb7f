"""Time and peak memory of `optlab sweep` and `optlab report` from the command line, on Adam and Rosenbrock.

The peer is pyarrow reading the same folder. `--quick` leaves out the two rows at ten times the size.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SIZES = [(10**6, 500), (10**7, 500), (10**6, 5000)]


def measured(*arguments: str) -> tuple[float, float]:
    """Seconds and peak MiB of one Python process."""
    began = time.perf_counter()
    process = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"failed: python {' '.join(arguments)}")
    return time.perf_counter() - began, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def sweep(trials: int, steps: int, folder: Path) -> tuple[float, float]:
    grid = ["--grid", f"lr=geomspace(1e-4, 1, {trials})", "--schedule", "cosine"]
    return measured("-m", "optlab_cli", "sweep", "adam", "--steps", str(steps), *grid, "--out", str(folder))


def main() -> None:
    print("| Trials x steps | Sweep | Peak | Report | Peak | pyarrow reads it | Report / read |")
    print("|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        sweep(10**5, 500, Path(scratch, "warm"))  # fills the kernel cache
        for trials, steps in SIZES[:1] if "--quick" in sys.argv else SIZES:
            folder = Path(scratch, f"{trials}x{steps}")
            swept = sweep(trials, steps, folder)
            reported = measured("-m", "optlab_cli", "report", str(folder), "--format", "json")
            read, _ = measured("-c", "import sys, pyarrow.parquet as pq; pq.read_table(sys.argv[1])", str(folder))
            figures = " | ".join(f"{seconds:.1f} s | {peak:.0f} MiB" for seconds, peak in (swept, reported))
            print(f"| {trials:,} x {steps:,} | {figures} | {read:.1f} s | {reported[0] / read:.1f}x |", flush=True)


if __name__ == "__main__":
    main()
