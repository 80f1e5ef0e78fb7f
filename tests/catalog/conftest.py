import os
import subprocess
import sys

import pytest

from optlab.specs import registry


@pytest.fixture
def fresh():
    """Runs Python anew, with a folder first on its path, and returns the finished process."""

    def run(*arguments, path=None):
        environment = os.environ | ({"PYTHONPATH": str(path)} if path else {})
        return subprocess.run(
            [sys.executable, *arguments], env=environment, capture_output=True, text=True, check=False
        )

    return run


@pytest.fixture
def scratch_registry():
    """Forgets what the test registers."""
    before = set(registry._entries)
    yield
    for key in [key for key, entry in registry._entries.items() if entry.plugin and key not in before]:
        del registry._entries[key]
