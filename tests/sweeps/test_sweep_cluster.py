"""Against a real scheduler and worker processes, on loopback."""

import os
import signal
import socket
import subprocess
import sys

import distributed
import pyarrow.parquet as pq
import pytest

import optlab
from optlab.sweeps import cluster, pacing

SWEEP = {
    "optimizers": ["adam", "sgd"],
    "problem": "noisy_quadratic(dim=5)",
    "grid": {"lr": "geomspace(1e-3, 1, 8)", "momentum": "0,0.5"},
    "steps": 200,
    "seeds": 2,
}
ON_LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}


@pytest.fixture(scope="module")
def client():
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **ON_LOOPBACK) as local,
        distributed.Client(local, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def version_elsewhere(client):
    """Gives the workers another version, for this test."""

    def change(version):
        client.run(lambda: setattr(__import__("optlab"), "__version__", version))

    yield change
    change(optlab.__version__)


@pytest.fixture
def small_jobs(monkeypatch):
    monkeypatch.setattr(pacing.Queue, "_pace", lambda self, batch: pacing.Pace(2))


def test_a_cluster_gives_the_same_numbers(cli_json, client, tmp_path):
    assert optlab.sweep(**SWEEP, cluster=client.scheduler.address).equals(optlab.sweep(**SWEEP))
    command = ["sweep", "adam", "--problem", "lambda x=1: x**4", "--grid", "lr=0.1,0.2", "--steps", 9]
    remote = cli_json(*command, "--cluster", client.scheduler.address, "--out", tmp_path)
    assert remote["best"] == cli_json(*command)["best"]


def test_a_worker_of_another_version_is_refused(client, version_elsewhere, tmp_path):
    version_elsewhere("0.0.1")
    with pytest.raises(optlab.SpecError, match=r"the worker at tcp://127\S+ has optlab 0.0.1"):
        optlab.sweep(**SWEEP, cluster=client.scheduler.address, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_another_version_is_noticed_later_too(client, version_elsewhere, small_jobs):
    with pytest.raises(optlab.SpecError, match=r"a worker has optlab 0.0.1"):
        optlab.sweep(**SWEEP, cluster=client.scheduler.address, progress=lambda *_: version_elsewhere("0.0.1"))


def test_a_device_that_the_workers_lack_is_refused(client):
    with pytest.raises(optlab.SpecError, match="the worker at"):
        optlab.sweep(**SWEEP, cluster=client.scheduler.address, device="cuda:999")


def test_a_dead_workers_trials_are_run_by_another(client, small_jobs, tmp_path):
    victims = list(client.run(os.getpid).values())[:1]

    def kill_one(done, total):
        if done and victims:
            os.kill(victims.pop(), signal.SIGKILL)

    optlab.sweep(**SWEEP, cluster=client.scheduler.address, out=tmp_path, progress=kill_one)
    assert not victims
    assert pq.read_table(tmp_path).sort_by("trial").equals(optlab.sweep(**SWEEP))


def test_an_unreachable_scheduler(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "_SECONDS_TO_CONNECT", 0.3)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        result = cli("sweep", "adam", "--cluster", address, "--out", tmp_path / "out", status=2)
    assert f"{address}: cannot reach a scheduler" in result.stderr
    assert not (tmp_path / "out").exists()


def test_a_scheduler_with_no_workers(monkeypatch):
    monkeypatch.setattr(cluster, "_SECONDS_FOR_A_FIRST_WORKER", 0.2)
    with (
        distributed.LocalCluster(n_workers=0, **ON_LOOPBACK) as local,
        pytest.raises(optlab.SpecError, match="dask worker"),
    ):
        optlab.sweep(**SWEEP, cluster=local.scheduler_address)


def test_without_dask_the_extra_is_named():
    program = "import sys; sys.modules['distributed'] = None; from optlab_cli.main import main; main()"
    command = [sys.executable, "-c", program, "sweep", "adam", "--cluster", "nowhere"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (result.returncode, "'.[cluster]'" in result.stderr) == (2, True)


def test_workers_need_none_of_the_files_that_a_spec_draws_on(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # the workers stay where they began
    (tmp_path / "settings.py").write_text("WARMUP = 5\n")
    (tmp_path / "train.py").write_text(
        "import torch\nfrom settings import WARMUP\noptimizer = torch.optim.Adam(model.parameters())\n"
        "scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda n: min(1, n / WARMUP))\n"
    )
    options = {"grid": {"lr": [0.01, 0.1]}, "steps": 10}
    there = optlab.sweep("train.py", cluster=client.scheduler.address, **options)
    assert there.equals(optlab.sweep("train.py", **options))
