import io
import json
import pickle
from collections import namedtuple
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from safetensors.numpy import save_file

import optlab
from optlab.testing import assert_step_matches

DATA = Path(__file__).parent.parent / "data"
FORMATS = ["safetensors", "npz", "json"]


@pytest.mark.parametrize(
    ("arguments", "params"),
    [
        pytest.param(["--params=1,2", "--grads=1,-2"], {"param": [0.9, 2.2]}, id="inline"),
        pytest.param(["--params=[[1,2]]", "--grads=[[1,1]]"], {"param": [[0.9, 1.9]]}, id="matrix"),
        pytest.param(['--params={"a":[1],"b":2}', '--grads={"a":null,"b":1}'], {"a": [1], "b": 1.9}, id="named-skip"),
        pytest.param(["--params=1", "--grads=1", "--grads=2", "--repeat=2"], {"param": [0.4]}, id="sequence"),
        pytest.param(["--params=1,1,1", "--indices=2,2", "--grads=1,2"], {"param": [1, 1, 0.7]}, id="sparse"),
        pytest.param(
            ["--params=1,1", "--indices=1", "--grads=1", "--indices={}", "--grads=1,1"],
            {"param": [0.9, 0.8]},
            id="sparse-then-dense",
        ),
        pytest.param(
            ["--params=1", "--grads=1", "--count=3", "--schedule=lambda n: lr * n"], {"param": [0.7]}, id="scheduled"
        ),
    ],
)
def test_gradient_descent(cli_json, arguments, params):
    result = cli_json("step", "sgd(lr=0.1)", *arguments)
    assert (result["params"].keys(), result["verdict"], result["cause"]) == (params.keys(), None, None)
    for name, expected in params.items():
        assert_allclose(result["params"][name], expected, strict=np.ndim(expected) > 0 and name != "a")


def test_the_table_shows_the_change_and_the_slots(cli):
    arguments = "step", "momentum(lr=0.1)", "--params=1", "--grads=2", '--state={"momentum_buffer": [10]}'
    assert [line.split() for line in cli(*arguments).stdout.splitlines()] == [
        ["tensor", "index", "before", "gradient", "change", "after", "momentum_buffer"],
        ["param", "0", "1", "2", "-1.1", "-0.1", "11"],
    ]
    assert len(cli(*arguments, "--expect=-0.1", "--format=csv").stdout.splitlines()) == 2


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        pytest.param(["--grads=1"], "must have shape (2,)", id="shape"),
        pytest.param(["--grads=1,x"], "--grads: cannot read", id="not-a-number"),
        pytest.param(["--grads=[[1],[1,2]]"], "differ in length", id="ragged"),
        pytest.param(["--grads=[1,true]"], "no number", id="boolean"),
        pytest.param(["--grads=" + "[" * 100_000], "not JSON", id="nested"),
        pytest.param(['--grads={"parm":[1,1]}'], "Did you mean param?", id="unknown-tensor"),
        pytest.param(['--grads={"param":[1,1],"param":[2,2]}'], "twice", id="repeated-key"),
        pytest.param(["--grads=1", "--indices=2"], "out of range", id="index"),
        pytest.param(["--grads=1", "--indices=0.5"], "integers", id="fractional-index"),
        pytest.param(["--grads=1", "--grads=1", "--indices=0"], "one for each", id="indices-for-some"),
        pytest.param(["--grads=1,1", '--state={"exp_av":[1,1]}'], "Did you mean exp_avg?", id="unknown-slot"),
        pytest.param(["--grads=1,1", '--state={"exp_avg":[1,1]}'], "--count", id="state-without-count"),
        pytest.param(["--grads=1,1", "--expect=1"], "--expect", id="expected-shape"),
        pytest.param(["--grads=1,1", "--expect={}"], "nothing to verify", id="nothing-expected"),
        pytest.param(["--grads=1,1", "--repeat=1e9"], "limit", id="too-many"),
        pytest.param(["--grads=model.pt"], "pickles", id="pickle"),
        pytest.param(["--grads=absent.npy"], "no such file", id="absent"),
        pytest.param(["--grads=1,1", "--save=nowhere/s.npz"], "does not exist", id="bad-output"),
        pytest.param([], "--grads", id="no-gradients"),
    ],
)
def test_bad_input(cli, arguments, words):
    assert words in cli("step", "adam(lr=0.1)", "--params=1,2", *arguments, status=2).stderr


def npy_bytes(array):
    np.save(stream := io.BytesIO(), array, allow_pickle=True)
    return stream.getvalue()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        pytest.param("a.npy", npy_bytes(np.array([{}], object)), id="objects"),
        pytest.param("a.npy", npy_bytes(np.ones(2, complex)), id="complex"),
        pytest.param("a.npy", npy_bytes(np.ones(100))[:-8], id="cut-short"),
        pytest.param("a.npy", pickle.dumps([1]), id="pickle"),
        pytest.param("a.npz", b"PK\x03\x04", id="no-zip"),
        pytest.param("a.safetensors", (2**60).to_bytes(8, "little") + b"{}", id="huge-header"),
        pytest.param("a.safetensors", b"", id="empty"),
        pytest.param("a.json", b'{"count": 1, "version": 2}', id="later-version"),
    ],
)
def test_damaged_files_are_refused(cli, tmp_path, name, content):
    (file := tmp_path / name).write_bytes(content)
    assert name in cli("step", "sgd", "--from", file, status=2).stderr


def test_files_keep_their_type_and_are_not_changed(tmp_path):
    w = np.arange(6, dtype="f4").reshape(2, 3)
    save_file({"layer/w": w}, tmp_path / "w.safetensors")
    np.save(tmp_path / "g.npy", np.asfortranarray(w.astype(">f8")))
    result = optlab.step("sgd(lr=0.5)", tmp_path / "w.safetensors", tmp_path / "g.npy")
    assert_array_equal(result.params["layer/w"], w / 2, strict=True)
    assert_array_equal(optlab.step("sgd(lr=0)", tmp_path / "w.safetensors", w).params["layer/w"], w)


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize(
    ("spec", "types"),
    [
        pytest.param("torch.optim.NAdam(params, lr=0.1)", {}, id="scalar-slot"),
        pytest.param("adam(lr=0.1)", {"dtype": "bfloat16"}, id="bfloat16"),
        pytest.param("adam(lr=0.1)", {"dtype": "bfloat16", "state_dtype": "float32"}, id="wide-state"),
        pytest.param("paddle.optimizer.Momentum(0.01, multi_precision=True)", {"dtype": "float16"}, id="master"),
    ],
)
def test_a_saved_state_resumes_exactly(tmp_path, suffix, spec, types):
    params, file = {"a": [1.0, -0.3], "b": [[0.7]]}, tmp_path / f"state.{suffix}"
    grads = [{"a": [0.1, 0.7], "b": None}, {"a": [0.3, -0.2], "b": [[0.9]]}, {"a": [0.6, 0.1], "b": [[-0.4]]}]
    optlab.step(spec, params, grads[:2], save=file, **types)
    whole = optlab.step(spec, params, grads, **types)
    for resumed in (optlab.step(spec, grads=grads[2], from_=file), optlab.step(spec, file, grads[2], state=file)):
        assert resumed.count == 3
        for got, wanted in [
            (resumed.params, whole.params),
            *zip(resumed.state.values(), whole.state.values(), strict=True),
        ]:
            for name in wanted:
                assert_array_equal(got[name], wanted[name], strict=True)


def test_a_state_file_of_version_1_opens():
    """It holds w = 0.9 and a buffer of 1, after one update of momentum(lr=0.1) in float32."""
    result = optlab.step("momentum(lr=0.1)", grads="1", from_=DATA / "state-v1.safetensors")
    assert (result.count, result.params["param"].dtype) == (2, np.float32)
    assert_allclose(result.params["param"], [0.71], rtol=1e-6)


def test_torchs_step_among_the_slots_is_the_count():
    state = {"exp_avg": [0.1], "exp_avg_sq": [0.001], "step": 1}
    result = optlab.step(
        "torch.optim.Adam(params, lr=0.1)", "1", "1", state=state, expect="0.9", expect_state={"step": 3}
    )
    assert (result.count, result.verdict, result.cause.kind) == (2, "mismatch", "count")


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize(
    "arguments",
    [["adamw(lr=0.01)"], ["adagrad(lr=0.1)", "--sparse"], ["adam(lr=0.1, eps=1e-4)", "--dtype=float16"]],
    ids=["dense", "sparse", "half"],
)
def test_vectors_verify_themselves(cli, cli_json, tmp_path, suffix, arguments):
    written = cli_json("vectors", *arguments, "-o", file := tmp_path / f"v.{suffix}")
    assert {"count", "params/weight", "grads/weight", "expected/params/weight"} <= written["arrays"].keys()
    assert cli_json("step", arguments[0], "--from", file)["verdict"] == "match"
    assert "lr" in cli("step", arguments[0], "--lr=0.5", "--from", file, status=1).stdout


@pytest.mark.parametrize(
    ("spec", "dtype", "grads", "repeat", "after", "words"),
    [
        ("Adam(params, lr=1e-3)", "float16", "0,1e-3", 1, ["nan", "-inf"], "eps = 1e-08 underflows"),
        ("Adam(params, lr=1e-3, fused=True)", "float16", "0,1e-3", 1, [1.0, 0.9990234375], "exp_avg_sq underflows"),
        ("AdamW(params, lr=1e-3)", "bfloat16", "1,1", 100, [1.0, 1.0], "100% of the updates are lost"),
    ],
    ids=["float16-fails", "fused-does-not", "bfloat16-stands-still"],
)
def test_half_precision_as_in_torch(cli_json, spec, dtype, grads, repeat, after, words):
    result = cli_json(
        "step", f"torch.optim.{spec}", "--params=1,1", "--grads", grads, "--dtype", dtype, "--repeat", repeat
    )
    assert result["params"]["param"] == after
    assert words in "\n".join(result["notes"])


@pytest.mark.parametrize(("state_dtype", "moment"), [(None, 9.99e-4), ("float32", 3.677e-4)])
def test_a_bfloat16_moment_does_not_decay(state_dtype, moment):
    result = optlab.step(
        "torch.optim.Adam(params)", "1", ["1"] + ["0"] * 1000, dtype="bfloat16", state_dtype=state_dtype
    )
    assert float(result.state["exp_avg_sq"]["param"][0]) == pytest.approx(moment, rel=1e-3)
    assert (result.rounding.stalled.get("exp_avg_sq", 0) > 0.99) == (state_dtype is None)


def test_explain_works_the_sum(cli):
    state = json.dumps({"momentum_buffer": [10]})
    text = cli("step", "momentum(lr=0.1)", "--params=1", "--grads=2", "--state", state, "--explain").stdout
    assert "momentum_buffer = momentum * momentum_buffer + g = 0.9 * 10 + 2 = 9 + 2 = 11" in " ".join(text.split())
    assert "w = w - lr * momentum_buffer = 1 - 0.1 * 11 = 1 - 1.1 = -0.1" in " ".join(text.split())


class LikeTorch:
    def __init__(self, values, dtype="torch.bfloat16"):
        self.values, self.dtype, self.shape = np.array(values, "f4"), dtype, np.shape(values)

    detach = cpu = float = lambda self: self

    def numpy(self):
        return self.values


def test_assert_step_matches():
    w, g = LikeTorch([1, 2]), LikeTorch([1, 1])
    assert assert_step_matches("sgd(lr=0.5)", [w], [g], [LikeTorch([0.5, 1.5])]).params["0"].dtype.name == "bfloat16"
    with pytest.raises(AssertionError, match=r"hyperparameter.*lr = 0\.25"):
        assert_step_matches("sgd(lr=0.5)", np.ones(2), np.ones(2), np.full(2, 0.75))
    with pytest.raises(AssertionError, match="inconclusive"):
        assert_step_matches("sgd(lr=1e-5)", w, g, w)
    with pytest.raises(optlab.SpecError, match="nothing to verify"):
        assert_step_matches("sgd", w, g)


def test_a_match_says_where_the_framework_itself_would_give_nan():
    result = optlab.step("torch.optim.Adam(lr=0.1)", "1,3", "0,1", expect="1,2.9", dtype="float16")
    assert result.verdict == "match"
    assert any("own arithmetic gives NaN or infinity for 50.0%" in note for note in result.notes)


@pytest.mark.parametrize("spec", ["torch.optim.SGD(lr=0.5)", "keras.optimizers.SGD(0.5)", "optax.sgd(0.5)"])
def test_a_sparse_update_works_on_the_listed_rows_alone(spec):
    table = np.broadcast_to(1.0, (10**15, 2))  # no copy of it could be made
    listed = optlab.step(spec, table, [[1, 2], [3, 4], [1, 0]], indices=[10**14, 7, 7]).listed
    assert_array_equal(listed.params["param"], [[-1, -1], [0.5, 0]])


def test_the_table_shows_the_listed_rows(tmp_path, cli):
    np.save(tmp_path / "table.npy", np.ones((100, 2)))
    result = cli("step", "sgd(0.5)", f"--params={tmp_path / 'table.npy'}", "--indices=70", "--grads=[[1,4]]")
    rows = [line.split() for line in result.stdout.splitlines()[1:]]
    assert rows == [["param", "70,0", "1", "1", "-0.5", "0.5"], ["param", "70,1", "1", "4", "-2", "-1"]]


Trace, Empty = namedtuple("Trace", "trace"), namedtuple("Empty", "")


@pytest.mark.parametrize(
    ("spec", "form", "state"),
    [
        pytest.param(
            "torch.optim.SGD(lr=1, momentum=0.5)",
            lambda x: (each for each in [x, x]),
            lambda x: {0: {"momentum_buffer": x}, 1: {"momentum_buffer": x}},
            id="parameters-and-state_dict",
        ),
        pytest.param(
            "torch.optim.SGD(lr=1, momentum=0.5)",
            lambda x: iter([("a.w", x), ("b", x)]),
            lambda x: {"a.w": {"momentum_buffer": x}, "b": {"momentum_buffer": x}},
            id="named_parameters",
        ),
        pytest.param("optax.sgd(1, 0.5)", lambda x: {"a": x}, lambda x: (Trace({"a": x}), Empty()), id="optax-state"),
    ],
)
def test_arrays_as_frameworks_hand_them_out(spec, form, state):
    one = np.ones(2)
    assert_step_matches(spec, form(one), form(one), form(-one), state=state(2 * one), expect_state=state(2 * one))
    with pytest.raises(AssertionError, match="mismatch"):
        assert_step_matches(spec, form(one), form(one), form(-one), state=state(2 * one), expect_state=state(one))


@pytest.mark.parametrize("wrong", [None, "t1", "t299"])
def test_one_wrong_element_among_many_small_tensors_is_found(wrong):
    params = {f"t{i}": np.full((2, 10 + i % 3), 1 + i / 7) for i in range(300)}
    expect = {
        name: w - 0.25 * w - (name == wrong) * 1e-9 * (np.arange(w.size) == 13).reshape(w.shape)
        for name, w in params.items()
    }
    result = optlab.step("sgd(0.25)", params, params, expect=expect)
    assert result.verdict == ("mismatch" if wrong else "match")
    assert [each.tensor for each in result.errors] == [wrong] * bool(wrong)
