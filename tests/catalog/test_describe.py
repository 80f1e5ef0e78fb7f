import csv
import json
import runpy
from pathlib import Path

import pytest

import optlab
from optlab.specs import registry

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def _narrow_terminal(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")


@pytest.mark.parametrize("framework", registry.FRAMEWORKS)
def test_every_name_is_described(cli, framework):
    for entry in (entry for entry in registry.entries(framework) if not entry.plugin):
        name = f"{framework}.{entry.short}"
        found = json.loads(cli("describe", name, "--format", "json").stdout)
        assert (found["name"], found["kind"]) == (entry.name, entry.kind)
        assert found["doc"]
        assert bool(found["example"]) == (entry.kind != "refused"), name
        assert entry.kind != "optimizer" or all(part["formula"] for part in found["parts"]), name
        assert max(map(len, cli("describe", name).stdout.splitlines())) <= 80


@pytest.mark.parametrize("framework", registry.FRAMEWORKS)
def test_every_example_is_described_as_a_spec(cli, framework):
    for name in optlab.names(framework=framework) if framework != "optlab" else []:
        call = optlab.describe(f"{framework}.{name.name.rpartition('.')[2]}").example
        found = json.loads(cli("describe", "problems." * (framework == "problems") + call, "--format", "json").stdout)
        assert found["kind"] == name.kind
        assert name.kind == "part" or found["settings"] or found["run"], call


def test_arguments():
    found = {argument.name: argument for argument in optlab.describe("torch.AdamW").arguments}
    assert list(found)[:6] == ["params", "lr", "betas", "eps", "weight_decay", "amsgrad"]
    assert (found["weight_decay"].default, found["weight_decay"].takes) == (0.01, "a number that is at least 0")
    assert found["foreach"].status == "ignored"
    assert [each.name for each in optlab.describe("optax.adam").arguments if each.required] == ["learning_rate"]
    assert "last_step" in [
        each.name for each in optlab.describe("mmengine.StepLR").arguments if each.status == "refused"
    ]


@pytest.mark.parametrize(
    ("name", "slots"),
    [
        ("torch.Adam", ["exp_avg", "exp_avg_sq", "max_exp_avg_sq"]),
        ("optax.adam", ["mu", "nu"]),
        ("torch.SGD", ["momentum_buffer"]),
        ("torch.Adafactor", ["row_var", "col_var", "variance"]),
    ],
)
def test_slots_go_by_the_frameworks_names(name, slots):
    assert list(optlab.describe(name).slots) == slots


@pytest.mark.parametrize(
    ("name", "namesake", "difference"),
    [
        pytest.param("torch.Adam", "keras.Adam", "eps=1e-07", id="default"),
        pytest.param("torch.Adam", "keras.Adam", "eps_at='uncorrected'", id="convention"),
        pytest.param("torch.AdamW", "optax.adamw", "decay=0.0001", id="in-a-wrapper"),
        pytest.param("torch.SGD", "keras.SGD", "lr=0.01", id="rate"),
        pytest.param("torch.SGD", "keras.SGD", "with momentum=0.9, lr_in_buffer=True", id="hidden-by-default"),
        pytest.param("adamw", "garden.adamw", "adds ClipNorm(limit=1.0, over='all')", id="extra-part"),
        pytest.param("adam", "tf.ResourceApplyAdam", "no default for beta1, beta2, epsilon", id="required"),
    ],
)
def test_namesakes_differ(name, namesake, difference):
    assert difference in {each.name: each.differences for each in optlab.describe(name).namesakes}[namesake]


def test_a_made_up_value_is_no_difference():
    found = {each.name: each.differences for each in optlab.describe("adam").namesakes}
    assert "eps=1e-07" not in found["tf.ResourceApplyAdam"]


def test_schedules_are_compared_by_their_rates():
    rates = {each.name: each.rates for each in optlab.describe("cosine").namesakes}
    assert rates["torch.CosineAnnealingLR"][-1] == pytest.approx(0.05)  # it climbs again: (1 + cos(1.5 pi)) / 20
    assert rates["optax.cosine_decay_schedule"][-1] == pytest.approx(0)


def test_a_call_has_its_settings_with_defaults(cli_json):
    outer, inner = cli_json("describe", "optax.adam(optax.cosine_decay_schedule(0.1, 900), b1=0.8)")["settings"]
    assert (outer["settings"]["b1"], outer["settings"]["b2"]) == (0.8, 0.999)
    assert "b2" in outer["defaults"]
    assert "b1" not in outer["defaults"]
    assert (inner["role"], inner["settings"]["decay_steps"]) == ("optimizer.learning_rate", 900)


def test_each_group_shows_what_it_changes():
    found = optlab.describe("torch.SGD([{'params': a, 'momentum': 0.9}, {'params': b, 'lr': 0.5}], lr=0.1)")
    assert [block.settings for block in found.settings[1:]] == [
        {"momentum": 0.9, "first rate": 0.1},
        {"lr": 0.5, "first rate": 0.5},
    ]
    found = optlab.describe("paddle.Momentum(0.5, parameters=[{'params': a, 'learning_rate': 0.5}, {'params': b}])")
    assert [block.settings["first rate"] for block in found.settings[1:]] == [0.25, 0.5]  # Paddle's multiplies


def test_a_formula_keeps_its_lines(cli):
    assert "\n      w = w - lr * gain" in cli("describe", "torch.Muon").stdout


def test_a_name_with_an_option_is_a_call(cli_json):
    settings = cli_json("describe", "adam", "--lr", 0.5, "--set", "eps=0.25")["settings"][0]["settings"]
    assert (settings["lr"], settings["eps"]) == (0.5, 0.25)


def test_a_config_has_its_optimizer_schedule_and_notes(cli_json):
    found = cli_json("describe", ROOT / "examples/resnet50.yaml")
    assert [block["name"] for block in found["settings"]] == ["garden.sgd", "garden.linear_warmup", "garden.stepwise"]
    assert any("Model Garden" in note for note in found["notes"])


def test_a_config_with_only_a_schedule():
    found = optlab.describe({"learning_rate": {"type": "constant", "constant": {"learning_rate": 0.25}}})
    assert (found.kind, found.run["first rate"]) == ("schedule", 0.25)
    assert any("only the schedule" in note for note in found.notes)


def test_a_script(cli_json):
    assert [block["role"] for block in cli_json("describe", ROOT / "examples/train.py")["settings"]] == [
        "optimizer",
        "schedule",
    ]


@pytest.mark.parametrize(("spec", "kind"), [("lambda n: 0.1", "schedule"), ("lambda x=1, y=2: x * y", "problem")])
def test_a_lambda(spec, kind):
    assert optlab.describe(spec).kind == kind


def test_a_name_of_two_kinds_says_so():
    assert "problems.linear" in optlab.describe("linear").notes[0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["describe", "Adam"], "keras.optimizers.Adam, torch.optim.Adam"),
        (["describe", "adamww"], "Did you mean adamw?"),
        (["describe", "toch.AdamW"], "Did you mean torch.optim.AdamW?"),
        (["describe", "torch.CosineDecay"], "Did you mean keras.optimizers.schedules.CosineDecay?"),
        (["describe", "get_cosine_schedule_with_warmpu"], "transformers.get_cosine_schedule_with_warmup"),
        (["describe", "garden.registred"], "`optlab list` shows"),
        (["describe", "adam(eps=-1)"], "eps is -1"),
        (["describe", "adam", "--set", "nope=1"], "nope is set"),
        (["describe", "missing.yaml"], "cannot read it"),
        (["list", "optimisers"], "Did you mean optimizers?"),
        (["list", "--framework", "pytorch"], "Did you mean torch?"),
    ],
)
def test_bad_input(cli, arguments, message):
    assert message in cli(*arguments, status=2).stderr


def test_a_function_that_two_frameworks_share_is_not_ambiguous():
    assert optlab.describe("get_cosine_schedule_with_warmup").framework == "transformers"


def test_list_filters(cli, cli_json):
    names = cli_json("list", "schedules", "--framework", "torch")["names"]
    assert {(name["kind"], name["framework"]) for name in names} == {("schedule", "torch")}
    assert "torch.OneCycleLR" in [name["name"] for name in names]
    rows = list(csv.DictReader(cli("list", "problems", "--format", "csv").stdout.splitlines()))
    assert {"rosenbrock", "mlp"} <= {row["name"] for row in rows}


@pytest.mark.parametrize("arguments", [[], ["problems"], ["--framework", "transformers"]])
def test_list_fits_and_hides_internal_names(cli, arguments):
    text = cli("list", *arguments).stdout
    assert max(map(len, text.splitlines())) <= 80
    assert not {name.rpartition(".")[2] for name in registry.INTERNAL} & set(text.replace(",", " ").split())


def test_the_reference_is_current():
    pages = runpy.run_path(str(ROOT / "docs/generate_reference.py"))["pages"]()
    written = {page.name: page.read_text("utf-8") for page in (ROOT / "docs/reference").glob("*.md")}
    stale = sorted(name for name in pages | written if pages.get(name) != written.get(name))
    assert not stale, "run: python docs/generate_reference.py"
