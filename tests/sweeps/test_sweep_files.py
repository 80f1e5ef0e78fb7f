import pytest

import optlab

YAML = """\
optimizers: [adam, sgd]
problem: quadratic
steps: 1e1
grid:
  lr: [1e-3, 0.002]
  problem.dim: range(2, 4)
set:
  eps: 1e-3
"""
TOML = """\
optimizers = ["adam", "sgd"]
problem = "quadratic"
steps = 10
set.eps = 1e-3

[grid]
lr = [1e-3, 0.002]
problem.dim = "range(2, 4)"
"""
GRID = {"lr": [1e-3, 2e-3], "problem.dim": [2, 3]}


@pytest.fixture
def written(tmp_path):
    def write(text, name="sweep.yaml"):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    ("text", "name"),
    [
        pytest.param(YAML, "sweep.yaml", id="yaml"),
        pytest.param(TOML, "sweep.toml", id="toml"),
        pytest.param("\ufeff" + YAML.replace("\n", "\r\n"), "SWEEP.YML", id="from-windows"),
        pytest.param(YAML.replace("[1e-3, 0.002]", "1e-3, 0.002"), "sweep.yaml", id="values-as-on-the-command-line"),
    ],
)
def test_a_file_says_what_keywords_say(written, text, name):
    expected = optlab.sweep(["adam", "sgd"], "quadratic", GRID, steps=10, overrides={"eps": 1e-3})
    assert optlab.sweep(written(text, name)).equals(expected)


def test_options_beside_the_file_win(cli_json, written):
    beside = ["--steps", 3, "--grid", "eps=1,2", "--lr", 0.01]
    typed = ["adam", "sgd", "--problem", "quadratic", "--grid", "problem.dim=2,3"]
    assert cli_json("sweep", written(YAML), *beside)["best"] == cli_json("sweep", *typed, *beside)["best"]


def test_paths_count_from_the_file(cli, written, tmp_path):
    written("sgd(momentum=0.5)", "mine.txt")
    cli("sweep", written("optimizer: mine.txt\nsteps: 2\ngrid: {lr: [1, 2]}\nout: results"))
    assert optlab.report(tmp_path / "results").best[0]["optimizer"] == "mine.txt"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        pytest.param("steps:", "step:", r"yaml:3: step is not a known key. Did you mean steps", id="misspelt-key"),
        pytest.param("grid:", "Grid:", r"yaml:4: .*Did you mean grid", id="letter-case"),
        pytest.param("steps: 1e1", "cluster: somewhere", "Give --cluster", id="cluster"),
        pytest.param("1e1", "many", "yaml:3: steps is 'many'", id="not-a-number"),
        pytest.param("range(2, 4)", "range(4, 2)", "yaml:6: grid problem.dim: .* no values", id="bad-values"),
        pytest.param("range(2, 4)", "", "problem.dim has no values", id="empty-values"),
        pytest.param("[adam, sgd]", "[adam(lr=1, eps=1)]", "Put it in quotes", id="call-cut-at-its-comma"),
        pytest.param("optimizers: [adam, sgd]", "", "no optimizer", id="no-optimizer"),
        pytest.param("set:\n  eps: 1e-3", "set: [eps]", "must be a block", id="list-for-a-block"),
    ],
)
def test_refused_files(written, old, new, message):
    with pytest.raises(optlab.SpecError, match=message):
        optlab.sweep(written(YAML.replace(old, new)))
