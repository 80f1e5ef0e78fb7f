import importlib.util
import sys
from pathlib import Path

import pytest

import optlab
from optlab.engine.devices import array_module

_spec = importlib.util.spec_from_file_location("cupy", Path(__file__).parent / "standin" / "cupy.py")
_standin = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(_standin)


@pytest.fixture
def standin(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", _standin)
    return _standin


@pytest.fixture(params=["standin", pytest.param("gpu", marks=pytest.mark.gpu)])
def cupy(request):
    """Each test runs on the stand-in, and again on a real GPU if there is one."""
    if request.param == "standin":
        return request.getfixturevalue("standin")
    try:
        return array_module("cuda")
    except optlab.SpecError as error:
        pytest.skip(str(error))
