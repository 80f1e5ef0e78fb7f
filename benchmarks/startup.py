"""Everyday commands from a cold start, against `python -c "import numpy, click"`. The aim is at most 2x.

Usage: python benchmarks/startup.py [ROUNDS]
"""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from timing import FRAMEWORKS

ROOT = Path(__file__).parents[1]
COMMANDS = [
    "schedule plot 'cosine(lr=3e-4, warmup=0.05)' --steps 100000",
    "schedule plot 'cosine(lr=3e-4, warmup=0.05)' --steps 1e9",
    "schedule plot examples/resnet50.yaml",
    "schedule table 'torch.CosineAnnealingLR(optimizer, 100000)' --lr 0.1",
    "schedule table examples/train.py",
    "schedule check examples/resnet50.yaml",
    "step 'torch.AdamW(params, lr=0.1)' --params 1,2 --grads 0.1,0.2",
    "diff 'torch.Adam(params, lr=0.1)' 'optax.adam(0.1)'",
    "describe torch.AdamW",
]


COLD_FRAMEWORKS = {  # one value of a cosine schedule
    "jax": "import optax; print(optax.cosine_decay_schedule(0.1, 1000)(5))",
    "paddle": "import paddle; print(paddle.optimizer.lr.CosineAnnealingDecay(0.1, 1000)())",
    "torch": "import torch; o = torch.optim; print(o.lr_scheduler.CosineAnnealingLR(o.SGD([torch.ones(1)]), 1000))",
}


def seconds(arguments: list[str]) -> float | None:
    """None if it failed. A status of 1 is an answer: a finding or a difference."""
    began = time.perf_counter()
    result = subprocess.run(arguments, cwd=ROOT, capture_output=True, check=False)
    taken = time.perf_counter() - began
    return taken if result.returncode in (0, 1) and b"Traceback" not in result.stderr else None


def main(rounds: int) -> None:
    """Takes turns, and keeps each one's quickest, so that a busy moment does not count against one alone."""
    peer = "python -c 'import numpy, click'"
    runs = {peer: [sys.executable, *shlex.split(peer)[1:]]}
    runs |= {f"optlab {c}": [sys.executable, "-m", "optlab_cli", *shlex.split(c)] for c in COMMANDS}
    for name, code in COLD_FRAMEWORKS.items():
        if (python := FRAMEWORKS / name / "bin" / "python").exists():
            runs[f"a rate from {name}"] = [str(python), "-c", code]
    times = [{name: seconds(arguments) for name, arguments in runs.items()} for _ in range(rounds)]
    best = {name: min((each[name] for each in times if each[name]), default=None) for name in runs}
    print("| Command | ms | Ratio |\n|---|---|---|")
    for name, taken in best.items():
        print(f"| `{name}` | {taken * 1000:.0f} | {taken / best[peer]:.2f} |" if taken else f"| `{name}` | failed | |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:  # users have bytecode, whatever this shell says
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = cache
        main(int(sys.argv[1]) if len(sys.argv) > 1 else 9)
