import pytest

REBOUND = "torch.CosineAnnealingLR(optimizer, 40)"


@pytest.fixture
def config(tmp_path):
    def write(name, warmup):
        path = tmp_path / name
        path.write_text(f"learning_rate: 1e-4\nlr_scheduler_type: cosine\nwarmup_steps: {warmup}\nmax_steps: 200\n")
        return path

    return write


def test_a_finding_exits_1(cli_json):
    (finding,) = cli_json("schedule", "check", REBOUND, "--steps", 80, status=1)["findings"]
    assert (finding["kind"], finding["step"]) == ("rebound", 40)


def test_no_finding_exits_0(cli, cli_json):
    assert cli_json("schedule", "check", REBOUND, "--steps", 40)["findings"] == []
    assert cli("schedule", "check", REBOUND, "--steps", 40).stdout == "no findings in 40 updates\n"


@pytest.mark.parametrize("spec", [REBOUND, "cosine(steps=100)"])
def test_the_schedules_own_length_is_not_the_runs(cli, spec):
    assert "--steps" in cli("schedule", "check", spec, status=2).stderr


def test_a_zero_length_is_refused(cli):
    assert "decay_steps" in cli("schedule", "check", "garden.cosine(0.1, 0)", "--steps", 100, status=2).stderr


def test_several_files_are_each_named(cli, config):
    good, bad = config("good.yaml", 20), config("bad.yaml", 500)
    first, second = cli("schedule", "check", good, bad, status=1).stdout.splitlines()
    assert first == f"{good}: no findings in 200 updates"
    assert second.startswith(f"{bad}: warmup-too-long: ")


def test_csv_has_a_row_for_each_finding(cli):
    header, row = cli("schedule", "check", REBOUND, "--steps", 80, "--format", "csv", status=1).stdout.splitlines()
    assert header == "kind,step,message,spec"
    assert row.startswith("rebound,40,")


def test_a_file_that_cannot_be_checked_hides_no_other(cli, config, tmp_path):
    (other := tmp_path / "data.yaml").write_text("split: train\n")
    result = cli("schedule", "check", other, bad := config("bad.yaml", 500), status=2)
    assert result.stdout.startswith(f"{bad}: warmup-too-long: ")
    assert f"error: {other}: " in result.stderr
