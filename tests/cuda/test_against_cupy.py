"""What can be checked with the real CuPy and NVRTC, and no GPU. Needs `uv run --group cuda-checks`."""

from functools import reduce

import numpy as np
import pytest

from engine_cases import PROBLEMS, RULES, WRAPPED, engine, job, outcome, stepped
from optlab.engine.compiled.targets import CUDA_OPTIONS

real = pytest.importorskip("cupy", reason="needs the dependency group cuda-checks")
nvrtc = pytest.importorskip("cuda.bindings.nvrtc")


def test_the_standin_offers_nothing_that_cupy_lacks(standin):
    members = [f"ndarray.{name}" for name in standin.METHODS + standin.ATTRIBUTES]
    names = standin.UFUNCS + standin.FUNCTIONS + standin.MAKERS + standin.OTHERS + members
    assert [
        name for name in names if reduce(lambda at, part: getattr(at, part, None), name.split("."), real) is None
    ] == []


@pytest.fixture
def sources(standin, monkeypatch):
    """The kernels that a test makes, which are not run."""
    monkeypatch.setattr(standin.RawKernel, "__call__", lambda *arguments: None)
    standin.kernels.clear()
    return standin.kernels


def assert_nvrtc_compiles(sources):
    assert sources
    for source in set(sources):
        _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"kernel.cu", 0, [], [])
        options = [
            option.encode() for option in (*CUDA_OPTIONS, "-ftz=true", "-arch=compute_80")
        ]  # CuPy adds these two
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
        log = bytes(nvrtc.nvrtcGetProgramLogSize(program)[1])
        nvrtc.nvrtcGetProgramLog(program, log)
        assert status == nvrtc.nvrtcResult.NVRTC_SUCCESS, log.decode()


@pytest.mark.parametrize("optimizer", [*RULES, *WRAPPED])
def test_nvrtc_compiles_every_rule(standin, sources, optimizer):
    outcome(job(optimizer, dtype="float32", steps=1), "compiled", device="cuda")
    with engine("compiled"):
        stepped(optimizer, [np.ones(2**16, np.float32)], [np.ones(2**16, np.float32)], standin.asarray, updates=1)
    assert_nvrtc_compiles(sources)


@pytest.mark.parametrize("problem", [name for name in PROBLEMS if name != "embedding"])
def test_nvrtc_compiles_every_small_problem(sources, problem, monkeypatch):
    monkeypatch.setattr("optlab.engine.compiled.loops.MAX_ROWS_PER_THREAD", 2**16)
    outcome(job("adam", problem, steps=1), "compiled", device="cuda")
    assert_nvrtc_compiles(sources)
