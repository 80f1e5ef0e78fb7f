"""Verifying one AdamW update of many parameters from safetensors, against the usual test written in NumPy.

python benchmarks/verify_large.py [PARAMETERS]
"""

import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

SPEC = "torch.optim.AdamW(params, lr=1e-3)"
COUNT = 10
TENSORS = 8
FILES = ("params", "grads", "state", "expect", "expect-state")


def adamw(w, g, m, v, b2=0.999):
    m, v, t = m + 0.1 * (g - m), b2 * v + (1 - b2) * g * g, COUNT + 1
    return w * (1 - 1e-5) - 1e-3 / (1 - 0.9**t) * m / (np.sqrt(v) / (1 - b2**t) ** 0.5 + 1e-8), m, v


def write_files(folder: Path, size: int) -> None:
    random, files = np.random.default_rng(0), {name: {} for name in (*FILES, "wrong", "tail")}
    for name in (f"layer{i}" for i in range(TENSORS)):
        w, g, m, root = (random.standard_normal(size // TENSORS, "f4") * np.float32(0.02) for _ in range(4))
        after, new_m, new_v = adamw(w, g, m, v := root * root)
        files["params"][name], files["grads"][name], files["expect"][name] = w, g, after
        files["state"] |= {f"exp_avg/{name}": m, f"exp_avg_sq/{name}": v}
        files["expect-state"] |= {f"exp_avg/{name}": new_m, f"exp_avg_sq/{name}": new_v}
        files["wrong"][name], files["tail"][name] = adamw(w, g, m, v, 0.99)[0], np.concat([after[:-3], w[-3:]])
    for name, arrays in files.items():
        save_file(arrays, folder / f"{name}.safetensors")


def usual_test(folder: Path) -> None:
    params, grads, state, expect, expect_state = (load_file(folder / f"{name}.safetensors") for name in FILES)
    for name, w in params.items():
        slots = [f"exp_avg/{name}", f"exp_avg_sq/{name}"]
        ours = adamw(w, grads[name], *(state[slot] for slot in slots))
        for a, b in zip(ours, [expect[name], *(expect_state[slot] for slot in slots)], strict=True):
            np.testing.assert_allclose(a, b, rtol=1e-5, atol=1e-7)


def measured(command: list[str], status: int) -> tuple[float, float]:
    """Seconds, and peak resident bytes, which include the mapped files."""
    began = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, code, usage = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(code) == status, command
    return time.perf_counter() - began, usage.ru_maxrss * 1024


def main(size: int) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        # In another process, as a child's peak memory starts from its parent's.
        (writer := multiprocessing.Process(target=write_files, args=(folder, size))).start()
        writer.join()
        total = sum((folder / f"{each}.safetensors").stat().st_size for each in FILES)

        def step(**files: str) -> list[str]:
            options = [f"--{option}={folder / file}.safetensors" for option, file in files.items()]
            return [sys.executable, "-m", "optlab_cli", "step", SPEC, f"--count={COUNT}", *options]

        right = {each: each for each in FILES}
        inputs = {each: each for each in FILES[:3]}
        runs = {
            "NumPy and `assert_allclose`": measured([sys.executable, __file__, "--usual", name], 0),
            "optlab, a right kernel": measured(step(**right), 0),
            "optlab, a wrong beta2": measured(step(**inputs, expect="wrong"), 1),
            "optlab, a tail left out": measured(step(**right | {"expect": "tail"}), 1),
        }
    peer = next(iter(runs.values()))[0]
    print(f"| {size:,} parameters, {total / 1e9:.1f} GB of files | Seconds | Over NumPy | Peak memory over the files |")
    print("|---|---|---|---|")
    for label, (seconds, memory) in runs.items():
        print(f"| {label} | {seconds:.1f} | {seconds / peer:.2f} | {memory / total:.2f} |")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--usual"]:
        usual_test(Path(sys.argv[2]))
    else:
        main(int(float(sys.argv[1])) if sys.argv[1:] else 100_000_000)
