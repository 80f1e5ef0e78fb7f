import json
import os
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import settings

from optlab_cli.main import main

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_configure():
    """Kernels are kept between runs, but not in the user's own cache."""
    os.environ["OPTLAB_CACHE"] = str(Path(__file__).parent.parent / ".kernel_cache")


@pytest.fixture
def cli():
    """Runs a command, checks its exit status, and returns click's result."""

    def run(*arguments, status=0, input=None):
        result = CliRunner().invoke(
            main, [str(argument) for argument in arguments], input=input, catch_exceptions=False
        )
        assert result.exit_code == status, result.output
        return result

    return run


@pytest.fixture
def cli_json(cli):
    return lambda *arguments, **options: json.loads(cli(*arguments, "--format", "json", **options).stdout)
