"""Steps real schedulers as their frameworks' training loops do, and reports their signatures."""

import importlib
import inspect
import json
import math
import sys
import warnings
from pathlib import Path

warnings.simplefilter("ignore")


def number(value):
    return float(value) if not isinstance(value, complex) and math.isfinite(value) else None


def torch_optimizer(case):
    import torch

    groups = [{"params": [torch.zeros(1)], "lr": rate} for rate in case.get("groups", [case["lr"]])]
    if case["framework"] == "deepspeed":
        return torch.optim.Adam(groups, lr=case["lr"])
    return torch.optim.SGD(groups, lr=case["lr"], momentum=0.5)


def stepped(case, names):
    """Yields the last group's rate and momentum before each update."""
    optimizer = names["optimizer"] = torch_optimizer(case)
    built, framework, metric = eval(case["spec"], names), case["framework"], case.get("metric")
    if framework == "mmengine":
        built = mmengine_list(built, optimizer, case)
    elif isinstance(built, tuple):  # timm's factory
        built = built[0]
    for n in range(case["steps"]):
        group = optimizer.param_groups[-1]
        yield group["lr"], group["betas"][0] if "betas" in group else group["momentum"]
        if framework == "mmengine":
            step_mmengine(built, n, case)
        elif framework == "timm":
            if built:
                built.step(n + 1, metric and metric[n])
                built.step_update(n + 1)
        elif framework == "megatron":
            built.step(1)
        else:
            built.step(*([metric[n]] if metric else []))


def mmengine_list(built, optimizer, case):
    from mmengine.registry import PARAM_SCHEDULERS

    def build(member):
        end = case["steps"] // case["steps_per_epoch"] if member.get("by_epoch", True) else case["steps"]
        return PARAM_SCHEDULERS.build(
            {"end": end, **member}, default_args={"optimizer": optimizer, "epoch_length": case["steps_per_epoch"]}
        )

    members = built if isinstance(built, list) else [built]
    return [build(member) if isinstance(member, dict) else member for member in members]


def step_mmengine(members, n, case):
    for member in members:
        if not member.by_epoch:
            member.step()
    for member in members:
        if member.by_epoch and (n + 1) % case.get("steps_per_epoch", 1) == 0:
            member.step()
            if "metric" in case:
                member.step({"loss": case["metric"][n]})


def paddle_rates(case, names):
    built, metric = eval(case["spec"], names), case.get("metric")
    for n in range(case["steps"]):
        yield built(), None
        built.step(*([metric[n]] if metric else []))


def called(case, names):
    built = eval(case["spec"], names)
    if "callbacks" not in case["spec"]:
        yield from ((built(n), None) for n in range(case["steps"]))
        return
    model = names["keras"].Sequential()
    model.compile(names["keras"].optimizers.SGD(case["lr"]))
    built.set_model(model)
    built.on_train_begin()
    for n in range(case["steps"]):
        built.on_epoch_begin(n)
        yield model.optimizer.learning_rate.numpy(), None
        built.on_epoch_end(n, {built.monitor: case["metric"][n]} if "metric" in case else {})


def run(case, names):
    loop = {"paddle": paddle_rates, "optax": called, "keras": called}.get(case["framework"], stepped)
    answer = {"lr": [], "momentum": []}
    try:
        for rate, momentum in loop(case, dict(names)):
            answer["lr"].append(number(rate))
            answer["momentum"].append(momentum and number(momentum))
    except Exception as error:
        answer["error"] = f"{type(error).__name__}: {error}"[:200]
    return answer


def signature(value):
    def default(parameter):
        return "required" if parameter.default is parameter.empty else repr(parameter.default)

    if inspect.isclass(value) and "Mixin" in value.__mro__[1].__name__:  # MMEngine fills in param_name
        return [pair for pair in signature(value.__bases__[1]) if pair[0] != "param_name"]
    parameters = inspect.signature(value).parameters.values()
    return [[p.name, default(p)] for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]


def signatures(module):
    home = module.__name__.split(".")[0] if hasattr(module, "__path__") else module.__name__
    members = inspect.getmembers(module, lambda value: inspect.isclass(value) or inspect.isfunction(value))
    ours = [(name, value) for name, value in members if not name.startswith("_") and value.__module__.startswith(home)]
    return {name: signature(value) for name, value in ours if not (inspect.isclass(value) and issubclass(value, dict))}


def main():
    question = json.loads(Path(sys.argv[1]).read_text())
    modules = {name: importlib.import_module(name) for name in question["modules"]}
    names = {name.split(".")[0]: sys.modules[name.split(".")[0]] for name in modules}
    homes = {name: sys.modules.get("megatron.core") if name == "megatron" else home for name, home in names.items()}
    answer = {
        "versions": {name: str(home.__version__) for name, home in homes.items()},
        "signatures": {name: signatures(module) for name, module in modules.items()},
        "answers": [run(case, names | {"math": math}) for case in question["cases"]],
    }
    Path(sys.argv[2]).write_text(json.dumps(answer))


main()
