import json
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
CONFIG = "learning_rate: 1e-3\nlr_scheduler_type: linear\nwarmup_ratio: 0.1\nnum_train_epochs: 3\n"


@pytest.fixture
def state(tmp_path):
    history = [{"step": s, "learning_rate": 1e-3 * min((s - 1) / 30, (301 - s) / 270)} for s in range(5, 301, 5)]
    (tmp_path / "trainer_state.json").write_text(json.dumps({"max_steps": 300, "log_history": history}))
    return tmp_path / "trainer_state.json"


def test_the_log_gives_a_config_its_length(cli_json, state):
    state.with_name("train.yaml").write_text(CONFIG)
    result = cli_json("schedule", "match", state.with_name("train.yaml"), state)
    assert (result["verdict"], result["cause"], result["lr"], result["offset"]) == ("match", None, 1e-3, -1)


def test_a_run_folder_or_standard_input_with_no_spec(cli_json, state):
    spec = "linear(lr=0.001, warmup=30, steps=300)"
    assert cli_json("schedule", "match", state.parent)["spec"] == spec
    assert cli_json("schedule", "match", "-", input=state.read_text())["spec"] == spec


def test_a_mismatch_exits_1(cli_json, state):
    result = cli_json("schedule", "match", "linear(lr=5e-4, warmup=30)", state, status=1)
    assert (result["verdict"], result["cause"]["kind"], result["factor"]) == ("mismatch", "scaled", 2)
    assert result["max_error"] == pytest.approx(1, abs=0.05)


def test_set_reaches_the_spec(cli_json, state):
    result = cli_json("schedule", "match", "linear(warmup=w)", state, "--set", "w=30", "--set", "lr=1e-3")
    assert result["verdict"] == "match"


def test_the_example_log_shows_its_fault(cli):
    spec = "cosine(lr=3e-4, warmup=100, steps=2000)"
    output = cli("schedule", "match", spec, EXAMPLES / "resumed_run.csv", status=1).stdout
    assert all(words in output for words in ("expected", "logged", "restarted_on_resume", "at step 1200"))


def test_the_picture_goes_to_a_file(cli, state):
    cli("schedule", "match", state, "-o", state.with_name("log.svg"))
    assert "<svg" in state.with_name("log.svg").read_text()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        pytest.param(["--lr", "0.1"], "no spec", id="a-rate-with-no-spec"),
        pytest.param(["--column", "loss"], "no column loss", id="unknown-column"),
        pytest.param(["cosine"], "the log comes after the spec", id="wrong-order"),
    ],
)
def test_bad_input_exits_2(cli, state, arguments, words):
    assert words in cli("schedule", "match", state, *arguments, status=2).stderr
