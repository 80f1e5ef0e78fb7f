"""Gradient descent on x^2 / 2 multiplies x by 1 - lr, which gives most of the expected numbers."""

import numpy as np
import pytest
from matplotlib.figure import Figure

import optlab
from optlab.plots.charts import Contours, Line
from optlab.plots.runs import KINDS
from optlab.plots.scales import scales
from optlab.runs import racing
from optlab_cli.commands.run import PLOTS

BOWL = "quadratic(eigenvalues=(1,))"


def test_a_run_and_its_history():
    run = optlab.run("sgd(lr=0.5)", BOWL, steps=3)
    assert (run.final_loss, run.final_params, run.status) == (1 / 128, [1 / 8], "ok")
    assert run.history.params.ravel().tolist() == [1, 1 / 2, 1 / 4, 1 / 8]
    assert run.mean("update_norm")[:-1].tolist() == [1 / 2, 1 / 4, 1 / 8]


def test_any_function_is_a_problem():
    run = optlab.run("sgd(lr=0.25)", lambda x: (x @ x, 2 * x), steps=2, start=[4.0, 8.0])
    assert run.final_params == [1, 2]
    assert run.picture("path").charts[0].each(Contours)


def test_the_command_as_it_stands(cli_json):
    result = cli_json("run", "adam")
    assert (result["problem"], result["steps"], result["runs"][0]["optimizer"]) == ("rosenbrock", 1000, "adam")
    assert any("0.001" in note for note in result["notes"])


def test_diverging_is_a_result(cli_json):
    runs = cli_json("run", "sgd(lr=2)", "sgd(lr=3)", "sgd(lr=1e200)", "--problem", BOWL, "--steps", 20)["runs"]
    assert [(run["final_loss"], run["status"]) for run in runs] == [
        (0.5, "ok"),
        (2**39, "diverged"),
        ("nan", "diverged"),
    ]


def test_every_tabulates_the_trajectory(cli):
    text = cli("run", "sgd(lr=0.5)", "--problem", BOWL, "--steps", 3, "--every", 2, "--format", "csv").stdout
    assert text.splitlines() == [
        "optimizer,step,loss,lr,gradient_norm,update_norm,x",
        "sgd(lr=0.5),0,0.5,0.5,1.0,0.5,1.0",
        "sgd(lr=0.5),2,0.03125,0.5,0.25,0.125,0.25",
        "sgd(lr=0.5),3,0.0078125,,,,0.125",
    ]


def test_schedules_race_each_other():
    race = optlab.race("sgd(lr=0.5)", BOWL, 2, schedule=["constant", "linear"])
    assert [(run.label, run.final_params) for run in race] == [("constant", [0.25]), ("linear", [0.375])]


def test_an_override_need_reach_only_one_entrant():
    race = optlab.race(["sgd", "adagrad"], BOWL, 2, lr=0.5, overrides={"momentum": 0.5, "problem.start": 2})
    assert race[0].final_params == [0]  # 2 - 0.5 * 2 - 0.5 * (0.5 * 2 + 1)


@pytest.mark.parametrize("problem", ["noisy_quadratic(dim=3)", "embedding"])
def test_seeds_together_equal_seeds_alone(problem):
    alone = [optlab.run("sgd(lr=0.1)", problem, 20, seed=seed).final_loss for seed in (5, 6, 7)]
    together = optlab.run("sgd(lr=0.1)", problem, 20, seed=5, seeds=3)
    assert (together.final_loss, together.std) == pytest.approx((np.mean(alone), np.std(alone)))


@pytest.mark.parametrize(("dtype", "moves"), [("float32", True), ("bfloat16", False)])
def test_a_small_update_is_lost_in_bfloat16(dtype, moves):
    assert (optlab.run("sgd(lr=1e-3)", BOWL, 5, dtype=dtype).final_params != [1]) == moves


def test_the_history_is_bounded(monkeypatch):
    monkeypatch.setattr(racing, "_SAMPLES", 10)
    steps = optlab.run("sgd", BOWL, 500).history.step
    assert (len(steps) <= 11, steps[-1]) == (True, 500)
    monkeypatch.setattr(racing, "_USUAL_HISTORY", 4000)
    assert optlab.run("sgd", "quadratic(dim=1000)", 9).history.params.size <= 4000


def test_progress_only_grows_and_ends_at_the_total():
    calls = []
    optlab.race(["sgd", "adam"], BOWL, 5, tune=True, progress=lambda done, total: calls.append(done / total))
    assert calls == sorted(calls)
    assert calls[-1] == pytest.approx(1)


@pytest.mark.parametrize("curvature", [1, 1e-4, 1e8], ids=["inside", "above", "below"])
def test_tuning_finds_one_over_the_curvature(curvature):
    tuning = optlab.run("sgd(lr=7)", f"quadratic(eigenvalues=({curvature},))", 3, tune=True).tuning
    assert tuning.lr == pytest.approx(1 / curvature)
    # The loss falls by 99% where |1 - lr h| < 0.01^(1/6) = 0.46; the grid has 0.562 and 1.33 just inside.
    assert tuning.good == pytest.approx((0.562 / curvature, 1.33 / curvature))


def test_a_tuned_label_has_no_other_rate():
    race = optlab.race(["sgd(lr=7)", "optax.sgd(7)"], BOWL, 3, tune=True)
    assert [run.label for run in race] == ["sgd at 1", "optax.sgd(lr) at 1"]


def test_tuning_says_when_no_rate_helps():
    assert any("no rate" in note for note in optlab.run("sgd", "lambda x=0: x * x", 2, tune=True).notes)


@pytest.mark.parametrize(("arguments", "message"), [
    pytest.param(["adam", "--tune", "--lr", 1], "Keep one", id="tune-and-lr"),
    pytest.param(["adam", "--plot", "tune"], "Add --tune", id="nothing-tuned"),
    pytest.param(["adam", "--plot", "lost"], "'loss'", id="kind"),
    pytest.param(["adam", "--steps", "1e15"], "at most", id="endless"),
    pytest.param(["adam", "--seeds", "1e9"], "at most", id="seeds"),
    pytest.param(["adam", "--steps", "1e9", "--every", 1], "Use --every", id="history"),
    pytest.param(["adam", "--set", "momentum=0.9"], "no spec has", id="stray-set"),
    pytest.param(["adam", "--device", "tpu"], "cpu, cuda", id="device"),
    pytest.param(["adam", "--steps", "1e9", "-o", "missing/a.png"], "does not exist", id="path-before-the-work"),
])  # fmt: skip
def test_refused(cli, arguments, message):
    assert message in cli("run", *arguments, status=2).stderr


PROBLEMS = [
    *("rosenbrock", "rosenbrock(dim=5)", "beale", "himmelblau", "rastrigin", "ackley", "branin", "styblinski_tang"),
    *("saddle", "quadratic(rotation=30, noise=1)", "noisy_quadratic", "linear(batch=4, features=2)", "logistic"),
    *("embedding", "factorization", "mlp", "reddi", "lambda a=2, b=1: math.log(a) + b * b", "lambda a, b: 3"),
]


@pytest.mark.parametrize("problem", PROBLEMS)
def test_every_picture_of_every_problem(problem):
    race = optlab.race(["adam(lr=0.1)", "sgd(lr=1e30)"], problem, 12, seeds=2)
    picture = race.picture(*(kind for kind in KINDS if kind != "tune"))
    assert max(map(len, picture.text(80).splitlines())) <= 80
    assert race[0].job.problem.size == 1 or any(chart.each(Contours) for chart in picture.charts)


@pytest.mark.parametrize("more", [[], ["--tune"]])
def test_every_picture_in_the_terminal(cli, more):
    kinds = ",".join(PLOTS if more else PLOTS[:-1])
    text = cli("run", "adam", "--schedule", "cosine", "--schedule", "wsd", "--steps", 9, "--plot", kinds, *more).stdout
    assert text.count("└") == 9 + len(more)


def test_the_command_offers_every_picture():
    assert tuple(KINDS) == PLOTS


def test_the_view_survives_a_diverging_run():
    path, loss = optlab.race(["adam(lr=0.1)", "sgd(lr=0.1)"], steps=50).picture("path", "loss").charts
    (x, y), (_, up) = scales(path), scales(loss)
    assert -3 < x.low < -1.5 and 1 < x.high < 3 and y.high < 4
    assert up.value(1) < 1e5


def test_the_view_stays_near_a_saddle():
    path, loss = optlab.race(["adam(lr=0.1)", "sgd(lr=0.1)"], "saddle", 200).picture("path", "loss").charts
    assert scales(path)[1].high < 5
    assert scales(loss)[1].low > -25


def test_contours_are_the_loss_in_the_plane_of_the_paths():
    """The paths stay in a plane through the minimum, where the loss is half the squared distance from it."""
    race = optlab.race(["sgd(lr=1)", "adam(lr=0.5)"], "quadratic(eigenvalues=(1, 1, 1, 1), start=(1, 1, 3, 3))", 10)
    chart = race.picture("path").charts[0]
    contours, line = chart.each(Contours)[0], chart.each(Line)[1]
    assert contours.values == pytest.approx((contours.x**2 + contours.y[:, None] ** 2) / 2)
    assert (line.x**2 + line.y**2) / 2 == pytest.approx(race[1].mean("loss"))


def test_the_effective_rate_of_plain_descent_is_its_rate():
    charts = optlab.run("sgd(lr=0.003)", "quadratic(noise=1)", 300, seeds=2).picture("effective").charts
    assert len(charts) == 2
    for chart in charts:
        assert chart.each(Line)[0].y[:-1] == pytest.approx(0.003)


def test_a_run_draws_itself():
    run, ax = optlab.run("sgd(lr=0.5)", BOWL, 2), Figure().add_subplot()
    assert run.plot(ax=ax).lines[0].get_ydata() == pytest.approx([1 / 2, 1 / 8, 1 / 32])
    assert run._repr_png_().startswith(b"\x89PNG")


def test_a_gif_of_a_race(cli, tmp_path):
    cli("run", "adam", "sgd", "--steps", 5, "-o", file := tmp_path / "race.gif")
    assert file.read_bytes().startswith(b"GIF89a")


def test_seeds_without_noise_are_noted_and_have_no_spread():
    run = optlab.run("adam(lr=0.1)", "rosenbrock", 7, seeds=3)
    assert run.std == 0
    assert run.notes == ("rosenbrock has no noise, so every seed gives the same result",)
