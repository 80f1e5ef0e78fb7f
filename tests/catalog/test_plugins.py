import json
import shutil
import tomllib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import optlab
from optlab.rules.rule import Rule
from optlab.specs.parameters import LearningRate

EXAMPLE = Path(__file__).parents[2] / "examples/plugin"
pytestmark = pytest.mark.usefixtures("scratch_registry")


def install(folder, name, entry_points):
    """What pip would leave of a package's metadata."""
    info = folder / f"{name}-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[optlab]\n" + "".join(f"{k} = {v}\n" for k, v in entry_points.items()))


@pytest.fixture
def site(tmp_path):
    project = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())["project"]
    install(tmp_path, "optlab_demo", project["entry-points"]["optlab"])
    shutil.copy(EXAMPLE / "optlab_demo.py", tmp_path)
    return tmp_path


def test_the_example_through_its_entry_point(fresh, site):
    def command(*arguments):
        result = fresh("-m", "optlab_cli", *arguments, "--format", "json", path=site)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    # At (-5, -5) the residuals are -22 and -20, so g = (-124, -128); the first direction is (0.5 + 0.5 * 0.1) g.
    run = command("run", "qhm(0.01, 0.9, 0.5)", "--problem", "booth", "--schedule", "gaussian", "--steps", "1")
    assert run["runs"][0]["final_params"] == pytest.approx([-5 + 0.0055 * 124, -5 + 0.0055 * 128])
    table = command("schedule", "table", "gaussian(2, 0.5)", "--steps", "10", "--at", "0,5")
    assert table["schedules"][0]["lr"] == pytest.approx([2, 2 * np.exp(-0.5)])
    kinds = {name["name"]: name["kind"] for name in command("list", "--framework", "optlab")["names"]}
    assert (kinds["qhm"], kinds["gaussian"], kinds["booth"]) == ("optimizer", "schedule", "problem")
    assert list(command("describe", "qhm")["slots"]) == ["momentum_buffer"]


def test_a_broken_plugin_is_reported_and_breaks_nothing(fresh, site):
    install(site, "broken", {"broken": "broken"})
    (site / "broken.py").write_text("import optlab\noptlab.register('half', lambda: None)\nimport no_such_module\n")
    listed = fresh("-m", "optlab_cli", "list", path=site)
    assert listed.returncode == 0
    assert "qhm" in listed.stdout
    assert "half" not in listed.stdout
    assert "the plug-in broken (broken) did not load" in listed.stderr
    missing = fresh("-m", "optlab_cli", "run", "half", path=site)
    assert missing.returncode == 2
    assert "No module named 'no_such_module'" in missing.stderr
    assert "Traceback" not in missing.stderr


@dataclass(frozen=True)
class Scaled(Rule):
    factor: float

    def direction(self, w, g, state, step):
        return self.factor * g


def plain(factor=1.0):
    return optlab.optimizer(f"optax.chain(optax.scale({factor}), optax.sgd(0.007))")


def plain_with_a_rate(lr, factor=1.0):
    return optlab.Optimizer(Scaled(factor), lr)


def annotated(learning_rate: LearningRate = 0.007, factor: float = 1.0) -> optlab.Optimizer:
    return optlab.Optimizer(Scaled(factor), learning_rate)


@pytest.mark.parametrize("function", [plain, plain_with_a_rate, annotated])
def test_a_config_names_a_registered_type_and_gives_it_its_rate(function):
    optlab.register("mine", function)
    config = {
        "optimizer": {"type": "mine", "mine": {"factor": 3.0}},
        "learning_rate": {"type": "stepwise", "stepwise": {"boundaries": [0], "values": [0.1, 0.01]}},
    }
    optimizer, params = optlab.optimizer(config), [np.zeros(1)]
    state = optimizer.init(params)
    for _ in range(2):
        optimizer.step(params, [np.ones(1)], state)
    assert params[0] == pytest.approx(-0.33)
    assert optlab.describe("mine").kind == "optimizer"
    assert "mine" in [name.name for name in optlab.names("optimizers")]


@pytest.mark.parametrize("name", ["mine", "optlab.mine", "garden.mine", "adam", "beale", "stepwise", "torch.Adam"])
def test_a_duplicate_is_refused(name):
    optlab.register("mine", plain)
    with pytest.raises(optlab.SpecError, match="already registered"):
        optlab.register(name, annotated)


def test_a_late_decorator_is_refused():
    first, second = optlab.register("mine"), optlab.register("mine")
    assert first(annotated) is annotated
    with pytest.raises(optlab.SpecError, match="already registered"):
        second(plain)
    assert optlab.optimizer("mine").rule == Scaled(1.0)


def test_a_dotted_name_makes_a_framework():
    optlab.register("mylab.Scaled", annotated)
    assert [name.name for name in optlab.names(framework="mylab")] == ["mylab.Scaled"]
    assert optlab.optimizer("Scaled(factor=2)").rule == Scaled(2.0)


def unreadable(rate: Undefined):  # noqa: F821
    pass


@pytest.mark.parametrize(("name", "function"), [("two words", plain), ("mine", 3), ("mine", unreadable)])
def test_what_cannot_be_registered(name, function):
    with pytest.raises(optlab.SpecError, match="cannot register"):
        optlab.register(name, function)
