"""A command imports only the dialect that it uses."""

import pytest

from optlab.specs import registry

PROBE = """
import sys
from optlab_cli.main import main
main(sys.argv[1:], standalone_mode=False)
print(*sorted(name.removeprefix("optlab.dialects.") for name in sys.modules if name.startswith("optlab.dialects.")))
"""


def loaded(fresh, *arguments):
    result = fresh("-c", PROBE, *arguments)
    assert result.returncode == 0, result.stderr
    return set(result.stdout.splitlines()[-1].split())


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["schedule", "table", "cosine(0.1, steps=9)"], {"optlab"}),
        (["schedule", "table", "torch.StepLR(optimizer, 3)", "--steps", "9"], {"torch"}),
        (["step", "keras.Adam()", "--params", "1", "--grads", "1"], {"keras"}),
        (["list", "--framework", "timm"], {"timm"}),
    ],
)
def test_only_its_own_dialect(fresh, arguments, expected):
    assert loaded(fresh, *arguments) & set(registry.FRAMEWORKS) == expected


def test_a_bare_schedule_loads_no_optimizers_or_problems(fresh):
    modules = loaded(fresh, "schedule", "table", "get_cosine_schedule_with_warmup(optimizer, 2, 9)")
    assert "transformers.schedules" in modules
    assert not [name for name in modules if name.endswith(("optimizers", "problems"))]


def test_loading_by_kind_misses_no_name(fresh):
    script = """
from optlab.specs import registry
kinds = {kind: {e.name for e in registry.entries(kind=kind)} for kind in registry.MODULES}
print([e.name for e in registry.entries() if e.kind in kinds and e.name not in kinds[e.kind]])
"""
    assert fresh("-c", script).stdout == "[]\n"


def test_own_names_are_found_in_their_source():
    for home in (registry.OWN, registry.PROBLEMS):
        assert all(registry._mentioning(home, entry.short) for entry in registry.entries(home, with_plugins=False))
