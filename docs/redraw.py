"""Redraws docs/images/ by running the commands in gallery.md.

Usage: python docs/redraw.py [race.png ...]
"""

import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image

DOCS = Path(__file__).parent.resolve()
PROGRAMS = {"optlab": [sys.executable, "-m", "optlab_cli"], "python": [sys.executable]}


def redraw(commands: list[str], scratch: Path) -> None:
    """The last word of the last command names the picture."""
    for program, *arguments in map(shlex.split, commands):
        subprocess.run([*PROGRAMS[program], *arguments], cwd=scratch, check=True, stdout=subprocess.DEVNULL)
    name = commands[-1].split()[-1]
    if name.endswith(".gif"):
        shutil.copy(scratch / name, DOCS / "images")
    else:  # a palette makes it a third of the size
        with Image.open(scratch / name) as image:
            small = image.convert("RGB").quantize(256, Image.Quantize.MEDIANCUT, kmeans=3, dither=Image.Dither.NONE)
            small.save(DOCS / "images" / name, optimize=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(DOCS.parent / "examples", Path(folder, "examples"))
        for block in re.findall(r"```sh\n(.*?)\n```", (DOCS / "gallery.md").read_text(), re.DOTALL):
            if block.split()[-1] in sys.argv[1:] or not sys.argv[1:]:
                redraw(block.splitlines(), Path(folder))
