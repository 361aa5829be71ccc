"""Virtual CPU devices, and two processes that can reach only loopback."""

import os
import shutil
import subprocess
import sys

import pytest

import jaxcount as jc
from tests.helpers import assert_same_posterior

ON_CPU = {"JAX_PLATFORMS": "cpu"}
ISOLATED = ["unshare", "--user", "--map-root-user", "--net"]
LAUNCHER = """
import fcntl, socket, struct, subprocess, sys
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH14x", b"lo", 0x41))  # bring loopback up
workers = [subprocess.Popen([sys.executable, "-c", sys.argv[1], str(rank), *sys.argv[2:]]) for rank in range(2)]
sys.exit(max(abs(worker.wait()) for worker in workers))
"""
WORKER = """
import sys, jax
address = "127.0.0.1:23451"
local = {"coordinator_bind_address": address, "cluster_detection_method": "deactivate"}
jax.distributed.initialize(address, 2, int(sys.argv.pop(1)), **local)
from jaxcount.cli import main
main()
"""


def fit_arguments(simulated, folder, split):
    simulated.save(folder / "survey")
    settings = [f"--set=sampler.split={split}", "--set=output.report=false"]
    return ["fit", folder / "survey" / "config.yaml", "--out", folder / "run", *settings]


@pytest.mark.slow
def test_respondents_split_over_devices(simulated, fitted, tmp_path):
    command = [sys.executable, "-m", "jaxcount", *fit_arguments(simulated, tmp_path, "respondents")]
    subprocess.run(command, env=os.environ | ON_CPU | {"JAX_NUM_CPU_DEVICES": "2"}, check=True, timeout=240)
    split = jc.load(tmp_path / "run")
    assert split.facts["device"] == "2 × cpu, split by respondents"
    assert_same_posterior(fitted, split)


@pytest.mark.slow
def test_two_processes_give_the_same_posterior(simulated, fitted, tmp_path):
    if not shutil.which("unshare") or subprocess.run([*ISOLATED, "true"], capture_output=True).returncode:
        pytest.skip("no network namespace can be made here")
    command = [*ISOLATED, sys.executable, "-c", LAUNCHER, WORKER, *fit_arguments(simulated, tmp_path, "chains")]
    subprocess.run(command, env=os.environ | ON_CPU, check=True, timeout=240)
    split = jc.load(tmp_path / "run")
    assert split.facts["device"] == "2 × cpu, split by chains"
    assert_same_posterior(fitted, split)
