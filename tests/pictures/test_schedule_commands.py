"""`schedule plot` and `schedule table`. Expected rates are worked by hand."""

import subprocess
import sys

import pytest
from matplotlib.figure import Figure

import optlab
from optlab.plots.overlays import overlay

PLATEAU = "torch.ReduceLROnPlateau(optimizer, factor=0.5, patience=1)"
GROUPS = "torch.StepLR(torch.optim.SGD([{'params': a, 'lr': 0.4}, {'params': b}], lr=0.2), 10, 0.5)"


@pytest.mark.parametrize(("arguments", "steps", "rates"), [
    pytest.param(["linear(lr=1)", "--steps", 10, "--at", "0,5,last"], [0, 5, 9], [[1, 0.5, 0.1]], id="last"),
    pytest.param(["linear(lr=1)", "--steps", 10, "--every", 4], [0, 4, 8], [[1, 0.6, 0.2]], id="every"),
    pytest.param(["linear(lr=1)", "--steps", 2], [0, 1], [[1, 0.5]], id="all-of-a-short-run"),
    pytest.param(["inverse_sqrt(lr=1)", "--at", "1e10"], [10**10], [[1e-5]], id="far-with-no-length"),
    pytest.param(["linear", "linear(steps=10)", "linear(steps=20)", "--lr", 1, "--at", 5],
                 [5], [[0.75], [0.5], [0.75]], id="the-longest"),
    pytest.param(["lambda n: n / steps", "constant(lr=1, steps=8)", "--at", 2],
                 [2], [[0.25], [1]], id="the-longest-by-name"),
    pytest.param(["constant(lr=1)", "lambda n: k", "--set", "k=3", "--at", 0], [0], [[1], [3]], id="set-reaches-one"),
    pytest.param([PLATEAU, "--lr", 1, "--metric", "5,5,5,5,5"], [0, 1, 2, 3, 4], [[1, 1, 1, 0.5, 0.5]], id="metric"),
])  # fmt: skip
def test_table(cli_json, arguments, steps, rates):
    table = cli_json("schedule", "table", *arguments)
    assert table["steps"] == steps
    assert [each["lr"] for each in table["schedules"]] == [pytest.approx(row) for row in rates]


@pytest.mark.parametrize(("arguments", "message"), [
    pytest.param(["table", "cosine(lr=1)", "--at", 5], "needs the run's length", id="no-length-is-made-up"),
    pytest.param(["table", "constant(lr=1)", "--at", "last"], "which step is the last", id="no-last"),
    pytest.param(["table", "constant(lr=1)", "--at", "-1"], "whole number", id="negative"),
    pytest.param(["table", "constant(lr=1)", "--at", 1, "--every", 2], "Keep one", id="at-and-every"),
    pytest.param(["table", "constant(lr=1)", "--steps", "1e9", "--every", 1], "--every 1000 or more", id="rows"),
    pytest.param(["plot", "lambda n: a", "lambda n: b", "--set", "c=1"], "3 things to fix", id="all-gaps-at-once"),
    pytest.param(["plot", "cosine(lr=1, warmup=2000)"], "needs the run's length", id="all-warmup"),
    pytest.param(["plot", "constant", "-o", "a.gif"], ".png, .svg, .pdf", id="suffix"),
    pytest.param(["plot", "nonsense", "-o", "missing/a.png"], "does not exist", id="path-before-the-work"),
    pytest.param(["plot", PLATEAU], "--metric", id="plateau"),
    pytest.param(["plot", PLATEAU, "--metric", "1,2", "--steps", 9], "covers 2 steps", id="short-metric"),
    pytest.param(["plot", PLATEAU, "--metric", "1,x"], "'x' is not one number", id="bad-metric"),
])  # fmt: skip
def test_refused(cli, arguments, message):
    result = cli("schedule", *arguments, status=2)
    assert message in result.stderr
    assert not result.stdout


@pytest.mark.parametrize("content", [
    pytest.param(b"5\n5\n5\n5\n5\n", id="lines"),
    pytest.param(b"\xef\xbb\xbfval_loss\r\n5\r\n\r\n5\r\n5.0\r\n\"5\"\r\n5", id="bom-crlf-heading"),
    pytest.param(b"[\n 5,\n 5, 5, 5, 5\n]", id="json"),
])  # fmt: skip
def test_metric_file(cli_json, tmp_path, content):
    (file := tmp_path / "loss.txt").write_bytes(content)
    table = cli_json("schedule", "table", PLATEAU, "--lr", 1, "--metric", file)
    assert table["schedules"][0]["lr"] == [1, 1, 1, 0.5, 0.5]


@pytest.mark.parametrize(("content", "line"), [("0,5\n1,4\n", 1), ("n/a\n5\n", 1), ("loss\n#DIV/0!\n5\n", 2)])
def test_no_value_of_a_metric_is_guessed_or_dropped(cli, tmp_path, content, line):
    (file := tmp_path / "loss.csv").write_text(content)
    assert f"loss.csv:{line}" in cli("schedule", "table", PLATEAU, "--metric", file, status=2).stderr


def test_groups_and_momentum_get_their_own_columns(cli, cli_json):
    assert cli("schedule", "table", GROUPS, "--at", 10, "--format", "csv").stdout.splitlines()[1] == "10,0.2,0.1"
    spec = "one_cycle(lr=1, warmup=10, momentum=(0.9, 0.7))"
    entry = cli_json("schedule", "table", spec, "--steps", 100, "--at", "0,10")["schedules"][0]
    assert entry["momentum"] == pytest.approx([0.9, 0.7])
    assert "\nmomentum\n" in cli("schedule", "plot", spec).stdout
    assert "group 1" in cli("schedule", "plot", GROUPS).stdout


@pytest.mark.parametrize(("spec", "steps", "expected"), [
    pytest.param("linear(lr=2, warmup=10)", 110, (2, 10, 10, 0.02), id="warmup"),
    pytest.param("cosine(lr=2, warmup=0.1, end=1)", 10**12, (2, 10**11, 10**11, 1), id="huge-run"),
    pytest.param("lambda n: 9 if n == 777777777 else 1", 10**9, (9, 777777777, 0, 1), id="spike-at-a-knot"),
    pytest.param("lambda n: 9 if (n - 5) * 7 == 7 * 54316 else 1", 10**5, (9, 54321, 0, 1), id="spike-anywhere"),
    pytest.param("lambda n: 9 if n * 7 == 7 * 54321987 else 1", 10**15, (9, 54321987, 0, 1), id="spike-in-a-long-run"),
    pytest.param("lambda n: 1 + math.exp(-(n / 3 - 1234567)**2)", 10**9, (2, 3703701, 0, 1), id="smooth-spike"),
    pytest.param("lambda n: min(n / 3, 1e9 - n)", 10**9, (2.5e8, 7.5e8, 0, 1), id="peak-at-no-knot"),
])  # fmt: skip
def test_landmarks(cli_json, spec, steps, expected):
    curve = cli_json("schedule", "plot", spec, "--steps", steps)["schedules"][0]
    assert (curve["peak"], curve["peak_step"], curve["warmup"] or 0, curve["last"]) == pytest.approx(
        expected, rel=1e-12
    )
    assert len(curve["lr"]) <= 10_000


def test_a_one_step_dip_reaches_the_bottom_of_the_picture(cli):
    text = cli("schedule", "plot", "lambda n: 0 if n == 123456789 else 1", "--steps", "1e9").stdout
    assert next(line for line in text.splitlines() if line.lstrip().startswith("0 ┤"))[10:].strip()


@pytest.mark.parametrize(("spec", "length"), [("cosine(lr=1)", 1000), ("constant(lr=1, warmup=4000)", 8000)])
def test_a_made_up_length_is_noted_and_proves_nothing(cli_json, spec, length):
    plot = cli_json("schedule", "plot", spec)
    assert (plot["length"], plot["findings"]) == (length, [])
    assert any(str(length) in note for note in plot["notes"])


def test_a_curve_that_would_hide_another_is_dashed():
    chart = (
        overlay(["cosine", "linear", "torch.CosineAnnealingLR(optimizer, 100)"], lr=1, steps=100).picture().charts[0]
    )
    assert [line.dashed for line in chart.layers[:3]] == [False, False, True]


def test_findings_come_under_the_picture(cli):
    text = cli("schedule", "plot", "linear(lr=1, steps=250)", "--steps", 1000).stdout
    assert text.index("ends-early") > text.index("└")


def test_nan_is_shown_with_a_note(cli, cli_json):
    spec = "lambda n: math.sqrt(5 - n)"
    assert cli_json("schedule", "table", spec, "--at", "1,6")["schedules"][0]["lr"] == [2, "nan"]
    assert "not finite at step 6" in cli("schedule", "plot", spec).stderr
    assert (
        "not finite at step 7000001:"
        in cli("schedule", "plot", "lambda n: 1 / (3 * n - 21000003)", "--steps=1e9").stderr
    )


def test_epochs_label_the_axis_and_do_not_mix_with_updates(cli):
    assert "\nepoch " in cli("schedule", "plot", GROUPS, "--stepped", "epoch").stdout
    by_epoch = optlab.schedule("inverse_sqrt(lr=1)", stepped="epoch")
    with pytest.raises(optlab.SpecError, match="--steps-per-epoch"):
        overlay([by_epoch, "constant(lr=1)"])


@pytest.mark.parametrize(("suffix", "start"), [(".png", b"\x89PNG"), (".SVG", b"<?xml"), (".pdf", b"%PDF")])
def test_files(cli, tmp_path, suffix, start):
    cli("schedule", "plot", "cosine(lr=1)", "--log", "-o", file := tmp_path / f"a{suffix}")
    assert file.read_bytes().startswith(start)


def test_a_schedule_draws_itself():
    schedule, ax = optlab.schedule("linear(lr=1)", steps=4), Figure().add_subplot()
    assert schedule.plot(ax=ax).lines[0].get_ydata() == pytest.approx([1, 0.75, 0.5, 0.25])
    assert schedule._repr_png_().startswith(b"\x89PNG")


def test_the_terminal_needs_no_heavy_import():
    command = [sys.executable, "-X", "importtime", "-m", "optlab_cli", "schedule", "plot", "cosine", "--steps", "1e5"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "numpy" in imported
    assert not imported & {"matplotlib", "rich", "pyarrow", "scipy", "numba", "numpy.ma"}
    assert "\x1b" not in result.stdout
