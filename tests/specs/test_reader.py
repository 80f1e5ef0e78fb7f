# ruff: noqa: E501 - tables
import bisect
import math
import random

import numpy as np
import pytest
from numpy.testing import assert_allclose

import optlab
from optlab.specs.calls import Call, Unknown
from optlab.specs.reader import Reader, parse, read_value
from optlab.specs.request import Request

FORMS = [
    *(f"({{}} {sign} {{}})" for sign in ("+", "-", "*", "/", "//", "%", "<", ">=", "==", "!=", "and", "or")),
    *("-{}", "(not {})", "({} if {} else {})", "({} < {} <= {})", "({} ** 2)", "(0.5 ** {})", "({} in (1, 2, {}))"),
    *("min({}, {})", "max([{}, {}, {}])", "abs({})", "int({})", "float({})", "round({})", "bool({})"),
    *("math.floor({})", "math.ceil({})", "math.sqrt(abs({}))", "sum({} > m for m in (1, 4))"),
    *("bisect.bisect_right([1, 3], {})", "[2, 5, {}][{} > 1]"),
]


def read(text):
    return Reader(Request("schedule")).read(parse(text))


def expression(dice, depth, forms=FORMS, atoms=("n", "n", "0", "1", "3", "0.5", "2.25", "True")):
    if not depth or dice.random() < 0.15:
        return dice.choice(atoms)
    form = dice.choice(forms)
    return form.format(*(expression(dice, depth - 1, forms, atoms) for _ in range(form.count("{}"))))


def test_formulas_compute_what_python_does():
    dice, compared = random.Random(0), 0
    for _ in range(400):
        text = f"lambda n: {expression(dice, 3)}"
        real = eval(text, {"math": math, "bisect": bisect})
        try:
            expected = [float(real(n)) for n in range(8)]
            formula = optlab.schedule(text)
        except ArithmeticError:
            continue
        except optlab.SpecError as error:
            assert "cannot be computed" in str(error), text  # a division by zero in a branch that is never taken
            continue
        assert_allclose(formula(range(8)), expected, rtol=1e-13, err_msg=text)
        compared += 1
    assert compared > 250


@pytest.mark.parametrize(
    "text",
    ["7 // -2", "-7 % 3", "2 ** -1", "10**20 + 1", "round(2.5)", "round(2.675, 2)", "math.floor(10**20 + 1)", "0 or 'a'",
     "[1, 2] * 2", "[*range(3), 9][1:]", "[a * b for a, b in [(1, 2), (3, 4)] if a > 1]", "{**{'a': 1}, 'b': 2}", "len({1, 1})"],
)  # fmt: skip
def test_constants_are_pythons_own(text):
    assert repr(read(text)) == repr(eval(text))


def test_an_array_is_not_repeated_like_a_list():
    assert read("np.array([30, 60]) * 2") == tuple(np.array([30, 60]) * 2)


@pytest.mark.parametrize("text", ["1 in [x]", "[x] == [1]", "len([*x])", "sum([1, x])"])
def test_what_depends_on_an_unknown_is_unknown(text):
    assert isinstance(read(text), Unknown)


def test_nothing_is_executed(tmp_path):
    path = str(tmp_path / "ran")
    assert isinstance(read(f"open({path!r}, 'w')"), Call)
    for text in (
        f"open({path!r}, 'w')",
        f"__import__('os').mkdir({path!r})",
        f"lambda n: exec('open({path!r}, \"w\")')",
    ):
        with pytest.raises(optlab.SpecError):
            optlab.schedule(text)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "text",
    ["9**9**9", "(10**300)**1000", "[0] * 10**12", "'a' * 10**12", "[[[0] * 9999] * 9999] * 9999", "range(10**12)",
     "round(5, -10**9)", "int('9' * 4000)", "1 << 10**9", "'%9999999999d' % 1", "(" * 5000 + ")" * 5000, "-" * 50_000 + "1",
     "1+" * 40_000 + "1", "[[[k for k in range(9999)] for j in range(9999)] for i in range(9999)]",
     "[[sorted(a) for j in range(9999)] for a in [range(5000)]]", "lambda n: sum([n] * 9999)"],
    ids=lambda text: text[:30],
)  # fmt: skip
def test_what_is_huge_is_refused(text):
    with pytest.raises(optlab.SpecError):
        optlab.schedule(f"constant(lr={text})")


def test_nonsense_raises_only_spec_errors():
    forms = [
        *FORMS,
        "lambda k: {}",
        "{}[{}]",
        "({})[{}:{}]",
        "[*{}]",
        "dict({})",
        "np.array({})",
        "range({})",
        "len({})",
    ]
    forms += [
        "round({}, {})",
        "sorted({})",
        "log({}, {})",
        "clip({}, {}, {})",
        "prod({})",
        "where({}, {}, {})",
        "f(**{})",
    ]
    forms += ["[k for k in {}]", "dict(a={})", "({} is {})", "({} in {})", "tuple({})", "pow({}, {})"]
    atoms = ("n", "x", "0", "-1", "1e308", "nan", "'a'", "None", "[]", "[1, n]", "()", "f(1)", "...", "1j", "b''")
    dice = random.Random(1)
    for _ in range(1500):
        try:
            schedule = optlab.schedule(f"lambda n: {expression(dice, 2, forms, atoms)}")
        except optlab.SpecError:
            continue
        assert schedule([0, 1]).shape == (2,)


@pytest.mark.parametrize(
    ("text", "value"),
    [("2e-5", 2e-5), ("10 * 3", 30), ("true", True), ("null", None), ("cosine", "cosine"), ("a/b.json", "a/b.json")],
)
def test_a_value_of_set(text, value):
    assert read_value(text) == value
