"""Reads a training script without running it.

`statements` and `expressions` go through the script once, with its defaults. What they cannot know stays unknown,
and a loop's body is read with a variable for its counter. `watching` writes down what happens to optimizers and
schedulers on the way, `timeline` works out from that which update sees which rate, and `candidates` makes recipes.
"""

from optlab.specs.scripts.candidates import read_script

__all__ = ["read_script"]
