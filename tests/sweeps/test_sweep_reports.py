import csv
import io

import numpy as np
import pyarrow as pa
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import optlab
from optlab.plots.charts import HeatMap, Line, Points
from optlab.sweeps import plans, reading

BOWL = "quadratic(eigenvalues=(1,))"
"""Descent leaves a loss of (1 - lr)^(2 steps) / 2, which is least at lr = 1 and diverges above 2."""


def table_of(losses):
    """From each rate's final losses, by seed."""
    rows = [(lr, seed, loss) for lr, each in losses.items() for seed, loss in enumerate(each)]
    return pa.Table.from_pylist(
        [
            {"trial": i, "optimizer": "sgd", "lr": lr, "seed": seed, "final_loss": loss, "best_loss": -lr}
            | {"steps_to_target": None, "status": "ok" if abs(loss) < 1e6 else "diverged"}
            for i, (lr, seed, loss) in enumerate(rows)
        ]
    )


def swept(rates, optimizer="sgd", problem=BOWL, **options):
    return optlab.sweep(optimizer, problem, {"lr": rates} | options.pop("grid", {}), **{"steps": 20} | options)


def test_settings_are_ranked_by_their_mean_and_the_diverged_come_last():
    losses = {1: [0.0, 6.0], 2: [2.0, 2.0], 3: [0.0, np.nan], 4: [-np.inf, -np.inf], 5: [1.0, 4.0]}
    report = optlab.report(table_of(losses))
    found = [(entry["settings"]["lr"], entry["mean"], entry["std"], entry["diverged"]) for entry in report.best]
    assert_array_equal(
        found, [(2, 2, 0, 0), (5, 2.5, 1.5, 0), (1, 3, 3, 0), (3, np.nan, np.nan, 1), (4, -np.inf, np.nan, 2)]
    )
    assert (report.trials, report.diverged) == (10, 3)
    assert optlab.report(table_of(losses), by="best_loss", top=1).best[0]["settings"] == {"lr": 5}


def test_ranking_by_the_steps_to_a_target():
    best = optlab.report(swept([0.01, 0.5, 0.9], target=1e-4), by="steps_to_target").best
    assert [(entry["settings"]["lr"], entry["steps_to_target"]) for entry in best] == [(0.9, 2), (0.5, 7), (0.01, None)]


@pytest.mark.parametrize(
    ("rates", "options", "sides"),
    [
        pytest.param([0.1, 0.2, 0.4], {}, ["high"], id="high"),
        pytest.param([1.8, 1.5, 1.2], {}, ["low"], id="low-and-listed-last"),
        pytest.param([0.5, 0.9, 1.5], {}, [], id="inside"),
        pytest.param([0.5], {}, [], id="one-value"),
        pytest.param("loguniform(1e-3, 0.5)", {"samples": 50}, ["high"], id="random"),
    ],
)
def test_edges(rates, options, sides):
    report = optlab.report(swept(rates, **options))
    assert [edge["side"] for edge in report.edges] == sides
    assert any("edge" in note for note in report.notes) == bool(sides)


def test_a_second_sweep_widens_the_grid(cli_json, tmp_path):
    swept("geomspace(1e-3, 0.1, 3)", out=tmp_path / "a")
    swept([0.1 * (1 + 1e-15), 0.9, 1.5], out=tmp_path / "b")
    assert cli_json("report", tmp_path / "a")["edges"]
    both = cli_json("report", tmp_path / "a", tmp_path / "b")
    assert (both["trials"], both["edges"]) == (6, [])
    assert_allclose([entry["settings"]["lr"] for entry in both["best"]], [0.9, 1.5, 0.1, 0.01, 0.001])


@pytest.mark.parametrize("rows_at_once", [7, 1000], ids=["through-files", "in-memory"])
def test_sweeps_with_other_seeds_are_averaged_together(tmp_path, monkeypatch, rows_at_once):
    monkeypatch.setattr(reading, "_ROWS_AT_ONCE", rows_at_once)
    monkeypatch.setattr(plans, "_TRIALS_PER_WINDOW", 5)
    rates, problem = np.linspace(0.1, 0.9, 9), "noisy_quadratic(dim=2)"
    for name, seed in ("a", 0), ("b", 1):
        swept(rates, problem=problem, seed=seed, seeds=2, out=tmp_path / name)
    losses = swept(rates, problem=problem, seeds=3)["final_loss"].to_numpy().reshape(9, 3)
    order = losses.mean(axis=1).argsort()[:4]
    best = optlab.report(tmp_path / "a", tmp_path / "b", top=4).best
    found = [(entry["settings"]["lr"], entry["mean"], entry["std"], entry["seeds"]) for entry in best]
    assert_allclose(found, [(rates[i], losses[i].mean(), losses[i].std(), 3) for i in order], rtol=1e-12)


def test_what_else_differs_between_sweeps_is_kept_apart():
    plain, heavy = swept([0.5]), swept([0.5], overrides={"momentum": 0.9})
    scheduled = swept([0.5], schedule="linear", grid={"nesterov": [False]})
    assert [entry["settings"] for entry in optlab.report(plain, heavy, scheduled).best] == [
        {"lr": 0.5},
        {"lr": 0.5, "nesterov": False, "schedule": "linear"},
        {"lr": 0.5, "momentum": 0.9},
    ]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        pytest.param({"problem": "beale"}, "problem.name is quadratic", id="problem"),
        pytest.param({"overrides": {"start": 2}}, "problem.start", id="argument-of-the-problem"),
        pytest.param({"steps": 21}, "steps is 20", id="steps"),
    ],
)
def test_sweeps_that_do_not_compare_are_refused(change, message):
    with pytest.raises(optlab.SpecError, match=message):
        optlab.report(swept([0.5]), swept([0.6], **change))


def test_one_name_gives_a_curve_with_the_diverged_marked():
    (chart,) = optlab.report(swept([0.3, 1.2, 2.1, 3.0])).picture.charts
    assert_allclose(chart.each(Line)[0].y, [0.7**40 / 2, 0.2**40 / 2, 1.1**40 / 2, np.nan])
    assert {p.marker: list(p.x) for p in chart.each(Points) if p.marker != "dot"} == {"cross": [3], "star": [1.2]}


def test_two_names_give_a_map_of_the_best_over_any_third():
    grid = {"weight_decay": [0, 1.5], "start": [2, 1]}
    report = optlab.report(swept([0.25, 0.5, 1.5], grid=grid))
    (heat,) = report.picture.charts[0].each(HeatMap)
    factors = 1 - np.outer([1, 2.5], [0.25, 0.5, 1.5])
    assert_array_equal(heat.crossed, [[False, False, False], [False, False, True]])
    assert_allclose(heat.values, np.where(heat.crossed, np.nan, factors**40 / 2))
    ax = Figure().add_subplot()
    assert report.plot(ax=ax) is ax
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("lr", "weight_decay")
    assert report._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    "arguments",
    [
        pytest.param("adam sgd", id="no-grid"),
        pytest.param("sgd --grid lr=1e3,1e4", id="all-diverged"),
        pytest.param("sgd --grid lr=1e3,1e4 --grid momentum=0,0.5", id="map-all-diverged"),
        pytest.param("adam --grid amsgrad=true,false --grid betas=(0,0.9),(0.5,0.9)", id="no-numbers"),
        pytest.param("adam sgd --grid b1=0,0.9,0.99 --grid clip_norm=None,1 --grid momentum=0,0.5", id="other-names"),
        pytest.param("adam --grid lr=loguniform(1e-3,1) --grid b1=uniform(0,1) --samples 300", id="random"),
        pytest.param("adam --grid lr=geomspace(1e-3,1,3000)", id="fine"),
        pytest.param("sgd --grid lr=0.1,0.2 --problem saddle(noise=1) --seeds 3", id="negative-losses"),
    ],
)
def test_every_kind_of_sweep_is_drawn(cli, cli_json, tmp_path, arguments):
    summary = cli_json("sweep", *arguments.split(), "--steps", 10, "--out", tmp_path)
    assert cli_json("report", tmp_path)["best"] == summary["best"]
    assert "└" in cli("report", tmp_path).stdout


def test_the_command_writes_csv_and_a_picture(cli, tmp_path):
    swept([0.5, 1.0], out=tmp_path / "out")
    result = cli("report", tmp_path / "out", "-o", tmp_path / "loss.svg", "--format", "csv")
    assert [(row["lr"], float(row["mean"])) for row in csv.DictReader(io.StringIO(result.stdout))] == [
        ("1.0", 0),
        ("0.5", 0.5**41),
    ]
    assert "<svg" in (tmp_path / "loss.svg").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        pytest.param(["missing"], "no such folder", id="missing"),
        pytest.param(["."], "no _sweep.json", id="not-a-sweep"),
        pytest.param(["out", "--against", "rl"], "rl is not swept", id="unknown-name"),
        pytest.param(["out", "--by", "steps_to_target"], "--target", id="no-target"),
        pytest.param(["out", "-o", "out/loss.png"], "Start its name with _", id="picture-among-the-parts"),
    ],
)
def test_refused_reports(cli, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    swept([0.5, 1.0], out="out")
    assert message in cli("report", *arguments, status=2).stderr
