"""Scripts with random parts swapped in: whatever comes of them, it is a schedule or a SpecError."""

import ast
import copy
import random
import textwrap

import pytest

import optlab
from scripts.test_against_python import HEAD, PROGRAMS
from scripts.test_scripts import CURVES

TEXTS = ["\n".join(map(textwrap.dedent, row.values[0])) for row in CURVES]
TEXTS += [HEAD + textwrap.dedent(program) for program in PROGRAMS.values()]
TEXTS = [text for text in TEXTS if "f'" not in text and 'f"' not in text]  # their parts cannot be swapped
NODES = [node for text in TEXTS for node in ast.walk(ast.parse(text))]


def mangled(dice):
    tree = ast.parse(dice.choice(TEXTS))
    for _ in range(dice.randint(1, 3)):
        kind = dice.choice([ast.expr, ast.expr, ast.stmt])
        victim = dice.choice([node for node in ast.walk(tree) if isinstance(node, kind)] or [ast.Pass()])
        donor = copy.deepcopy(dice.choice([node for node in NODES if isinstance(node, kind)]))
        victim.__class__, victim.__dict__ = type(donor), vars(donor)
    return ast.unparse(tree)


@pytest.mark.parametrize("seed", range(4))
def test_only_spec_errors(seed, tmp_path):
    dice, read = random.Random(seed), 0
    for _ in range(100):
        (tmp_path / "train.py").write_text(mangled(dice))
        try:
            read += len(optlab.schedule(tmp_path / "train.py", steps_per_epoch=dice.choice([None, 4]))([3]))
        except optlab.SpecError:
            continue
    assert read > 10
