"""From a config's bytes to its schedule, against only loading them with PyYAML's `safe_load`, as the stacks do.

Usage: python benchmarks/configs.py
"""

import tempfile
from pathlib import Path

import yaml
from timing import best, ms, table

import optlab
from optlab.configs.documents import load

EXAMPLES = Path(__file__).parents[1] / "examples"


def cold(file: Path) -> None:
    load.cache_clear()
    optlab.schedule(file)


def main(folder: Path) -> None:
    row = table("Config", "optlab", "`yaml.safe_load`", "Ratio")
    for name, blocks in [
        ("finetune.yaml", 0),
        ("resnet50.yaml", 0),
        ("finetune.yaml", 1000),
        ("finetune.yaml", 10_000),
    ]:
        padding = "".join(f"  - {{path: data/{i}, split: train, weight: 0.5}}\n" for i in range(blocks))
        (file := folder / name).write_text(f"{(EXAMPLES / name).read_text()}sources:\n{padding}")
        ours = best(lambda file=file: cold(file), repeats=2)
        theirs = best(lambda file=file: yaml.safe_load(file.read_bytes()), repeats=2)
        row(f"{name}, {file.stat().st_size:,} bytes", ms(ours), ms(theirs), f"{ours / theirs:.2f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
