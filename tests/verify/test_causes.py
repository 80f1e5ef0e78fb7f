import numpy as np
import pytest

import optlab
from verify import kernels
from verify.kernels import BUGS, SPECS, adamw, drawn, run, sgd

PLANTED = [pytest.param(*row, id=name) for name, *row in BUGS]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("kernel", SPECS)
def test_right_kernels_match(kernel, dtype):
    w, grads = drawn(dtype, (5000,), updates=5)
    after, slots = run(kernel, w, grads)
    assert optlab.step(SPECS[kernel], w, grads, expect=after, expect_state=slots).verdict == "match"


@pytest.mark.parametrize(("dtype", "with_state"), [("float32", False), ("float64", True)])
@pytest.mark.parametrize(("kernel", "bug", "kind", "words"), PLANTED)
def test_planted_bug_gets_its_cause(kernel, bug, kind, words, dtype, with_state):
    w, grads = drawn(dtype)
    after, slots = run(kernel, w, grads, **bug)
    result = optlab.step(SPECS[kernel], w, grads, expect=after, expect_state=slots if with_state else None)
    assert (result.verdict, result.cause.kind) == ("mismatch", kind), result.cause
    assert words in result.cause.message


@pytest.mark.parametrize(("kernel", "bug", "kind", "words"), PLANTED)
def test_vectors_show_each_planted_bug_in_float32(kernel, bug, kind, words):
    arrays = optlab.vectors(SPECS[kernel]).arrays
    slots = {key.split("/")[1]: a.astype("f4") for key, a in arrays.items() if key[0] == "s" and "weight" in key}
    w, g, count = arrays["params/weight"].astype("f4"), arrays["grads/weight"].astype("f4"), int(arrays["count"])

    def verdict(**settings):
        after, state = run(kernel, w, [g], slots, count, **settings)
        return optlab.step(SPECS[kernel], w, g, state=slots, count=count, expect=after, expect_state=state).verdict

    right = run(kernel, w.astype(float), [g.astype(float)], {k: a.astype(float) for k, a in slots.items()}, count)[0]
    np.testing.assert_allclose(arrays["expected/params/weight"], right, rtol=1e-10, atol=1e-15)
    assert (verdict(), verdict(**bug)) == ("match", "mismatch")


@pytest.mark.parametrize(("bug", "words"), [("rate-inside", "inside the momentum buffer"), ("keras", "opposite sign")])
def test_the_rate_in_the_buffer_shows_in_the_state(bug, words):
    w, grads = drawn("float32")
    after, slots = run(sgd, w, grads, bug=bug)
    assert "lr_in_buffer" in optlab.step(SPECS[sgd], w, grads, expect=after).untested
    cause = optlab.step(SPECS[sgd], w, grads, expect=after, expect_state=slots).cause
    assert cause.kind == "convention"
    assert words in cause.message


@pytest.mark.parametrize(
    ("arguments", "kind", "words"),
    [
        pytest.param(
            ["torch.optim.Adagrad(params, lr=0.1)", "--indices=0,0", "--grads=1,1", "--expect=0.858579"],
            "convention",
            "keras.optimizers.Adagrad",
            id="repeated-rows-squared-first",
        ),
        pytest.param(
            ["torch.optim.Adagrad(params, lr=0.1)", "--indices=0,0", "--grads=1,1", "--expect=0.829289"],
            "convention",
            "in turn",
            id="repeated-rows-in-turn",
        ),
        pytest.param(
            ["sgd(lr=0.1)", "--indices=0,0", "--grads=1,2", "--expect=0.8"], "convention", "last", id="last-row-wins"
        ),
        pytest.param(
            ["sgd(momentum=0.9)", "--schedule=lambda n: 0.1 / 10**n", "--grads=1", "--repeat=2", "--expect=0.8"],
            "convention",
            "inside the momentum buffer",
            id="rate-in-buffer-under-a-schedule",
        ),
        pytest.param(
            ["sgd", "--schedule=lambda n: 0.1 / (n + 1)", "--grads=1", "--count=3", "--expect=0.98"],
            "count",
            "lr(4) where lr(3)",
            id="schedule-one-ahead",
        ),
        pytest.param(["adam(lr=0.1)", "--grads=1", "--expect=nan"], "count", "t = 0", id="counted-from-zero"),
        pytest.param(["sgd(lr=0.1, clip_norm=1)", "--grads=3", "--expect=0.7"], "convention", "clip", id="no-clip"),
        pytest.param(["sgd(lr=0.1)", "--grads=1", "--expect=nan"], "unexplained", "not finite", id="nan-is-no-number"),
        pytest.param(["sgd(lr=0.1)", "--grads=nan", "--expect=1"], "unexplained", "allows nan", id="number-is-no-nan"),
    ],
)
def test_inline_mismatch(cli_json, arguments, kind, words):
    result = cli_json("step", *arguments, "--params=1", status=1)
    assert (result["verdict"], result["cause"]["kind"]) == ("mismatch", kind), result["cause"]
    assert words in result["cause"]["message"]


@pytest.mark.parametrize(
    ("where", "words"),
    [
        pytest.param(np.s_[-1, -13:], "tail from element 19,987", id="tail"),
        pytest.param(np.s_[17], "in row 17", id="row"),
        pytest.param(np.s_[:, 5], "in column 5", id="column"),
        pytest.param(np.s_[:, 3::4], "stride of 4 from element 3", id="stride"),
        pytest.param(
            np.s_[41, 7], "1 of 20,000 elements are wrong, left as they were. The worst, at [41, 7]", id="one"
        ),
    ],
)
def test_unexplained_errors_are_placed(where, words):
    random = np.random.default_rng(1)
    w, g = random.normal(size=(2, 100, 200)).astype("f4")
    after = run(adamw, w, [g])[0]
    broken = after.copy()
    broken[where] = w[where]
    result = optlab.step(SPECS[adamw], {"a": w, "b": w}, {"a": g, "b": g}, expect={"a": after, "b": broken})
    assert result.cause.kind == "unexplained"
    assert words in result.cause.message
    assert [(errors.tensor, errors.count) for errors in result.errors] == [("b", w[where].size)]


@pytest.mark.parametrize(
    "bug", [{"b2": 0.99609375}, {"decay": 0.01}, {"bug": "eps-inside"}], ids=["b2-cut", "stray-decay", "eps-inside"]
)
def test_what_an_absolute_tolerance_lets_through_is_caught(bug):
    w, *grads = np.random.default_rng(0).random((8, 4096), "f4")
    settings = {"lr": 5e-4, "eps": 1e-8, "decay": 0}
    right, wrong = (run(adamw, w, grads, **settings | each)[0] for each in ({}, bug))
    assert np.abs(wrong - right).max() < 1e-3
    spec = "torch.optim.Adam(params, lr=5e-4)"
    assert optlab.step(spec, w, grads, expect=right).verdict == "match"
    assert optlab.step(spec, w, grads, expect=wrong).cause.kind in ("convention", "hyperparameter", "precision")


@pytest.mark.parametrize("clip", [None, 0.5], ids=["by-element", "global-norm"])
def test_large_tensors_are_verified_in_blocks(clip):
    w, (g,) = drawn("float32", (300_001,), updates=1)
    scale = np.float32(clip / (np.sqrt(2) * np.linalg.norm(g.astype(float)) + 1e-6) if clip else 1)
    spec, inputs = f"adamw(lr=1e-2, eps=1e-6, weight_decay=0.1, clip_norm={clip})", ([w, w], [g, g])
    after = run(adamw, w, [g * scale])[0]
    assert optlab.step(spec, *inputs, expect=[after, after]).verdict == "match"
    broken = np.where(np.arange(w.size) == 200_000, after + np.float32(1e-3), after)
    (errors,) = optlab.step(spec, *inputs, expect=[after, broken]).errors
    assert (errors.tensor, errors.count, errors.worst.index) == ("1", 1, (200_000,))
    coupled = run(adamw, w, [g * scale], bug="coupled")[0]
    assert "has coupled" in optlab.step(spec, *inputs, expect=[coupled, coupled]).cause.message


def test_a_large_sparse_update_is_verified_in_blocks():
    random = np.random.default_rng(2)
    w, rows, values = random.normal(size=(20_000, 8)), random.integers(20_000, size=500), random.normal(size=(500, 8))
    dense = np.zeros_like(w)
    np.add.at(dense, rows, values)
    after = run(kernels.adagrad, w, [dense])[0]
    assert optlab.step(SPECS[kernels.adagrad], w, values, indices=rows, expect=after).verdict == "match"
    after[absent := int(np.setdiff1d(np.arange(15_000, 16_000), rows)[0])] = 0
    assert (
        f"in row {absent}" in optlab.step(SPECS[kernels.adagrad], w, values, indices=rows, expect=after).cause.message
    )


def test_untested_settings_are_listed():
    w, g = np.ones(4, "f4"), np.ones(4, "f4")
    plain = optlab.step(SPECS[adamw], w, g, expect=run(adamw, w, [g])[0])
    assert plain.verdict == "match"
    assert set(plain.untested) == {"betas", "eps", "eps_at"}
    assert optlab.vectors(SPECS[adamw]).untested == ()


def test_coarse_types_are_inconclusive_until_the_state_is_given(cli_json):
    command = ["step", "adamw(lr=1e-3)", "--params=1", "--grads=1", "--dtype=bfloat16", "--expect=1"]
    assert cli_json(*command, status=1)["verdict"] == "inconclusive"
    result = cli_json(*command, '--expect-state={"exp_avg": [0.10009766]}')
    assert (result["verdict"], "lr" in result["untested"]) == ("match", True)


def test_a_right_update_of_nothing_is_a_match():
    assert optlab.step("sgd(lr=0.1)", "1", "0", expect="1").verdict == "match"


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize(
    ("bug", "kind"),
    [({}, None), ({"bug": "coupled"}, "convention"), ({"ahead": 1}, "count"), ({"b1": 0.8}, "hyperparameter")],
    ids=["right", "coupled", "one-ahead", "b1"],
)
def test_half_precision_bounds_still_tell(dtype, bug, kind):
    w, g, m, root = np.random.default_rng(0).normal(size=(4, 500)) * [[0.02], [0.1], [0.05], [0.1]]
    w, g, m, v = (array.astype(dtype).astype("f4") for array in (w, g, m, root**2 + 1e-3))
    before = {"exp_avg": m, "exp_avg_sq": v}
    after, slots = run(adamw, w, [g], before, 3, **bug)
    stored = {"expect": after.astype(dtype), "expect_state": {slot: a.astype(dtype) for slot, a in slots.items()}}
    result = optlab.step(SPECS[adamw], w, g, state=before, count=3, dtype=dtype, **stored)
    assert (result.verdict, result.cause and result.cause.kind) == ("mismatch" if kind else "match", kind)


@pytest.mark.parametrize(
    ("spec", "names"),
    [
        ("tfa.optimizers.LAMB(weight_decay=0.1, exclude_from_weight_decay=['^norm'])", "bias norm weight"),
        ("optax.adamw(1e-3, weight_decay=0.1, mask={'w': True, 'b': False})", "b w"),
    ],
)
def test_vectors_have_a_tensor_on_each_side_of_an_exclusion(spec, names):
    arrays = optlab.vectors(spec).arrays
    assert [key.removeprefix("params/") for key in arrays if key.startswith("params/")] == names.split()


def test_a_beta_that_bfloat16_rounds_to_one_is_no_division_by_zero():
    # RAdam's first update is the rate times the gradient, so 0.5 is right.
    verdicts = [
        optlab.step("optax.radam(0.5)", [1.0], [1.0], dtype="bfloat16", expect=[w]).verdict for w in (0.5, 0.75)
    ]
    assert verdicts == ["match", "mismatch"]
