"""Several devices and several hosts, in real processes that talk over 127.0.0.1 alone."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.exact import noisy_halfplane
from tests.sampling.support import in_small_blocks


@pytest.fixture(scope="module")
def single():
    return in_small_blocks(noisy_halfplane())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("processes")


def launch(role, folder, count):
    """Run `count` processes to their end: (their exit codes, what they printed)."""
    environment = {
        "JAX_COMPILATION_CACHE_DIR": str(folder / "cache"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0.1",
        **{name: value for name, value in os.environ.items() if "_proxy" not in name.lower()},
        "JAX_PLATFORMS": "cpu",
        "PYTHONPATH": str(Path(__file__).parents[3]),
    }
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "tests.sampling.runtime.process", role, str(folder), str(port)]
    log = folder / f"{role}.log"
    with log.open("a") as output:
        started = [
            subprocess.Popen([*command, str(index)], env=environment, stdout=output, stderr=output)
            for index in range(count)
        ]
    try:
        return [process.wait(timeout=300) for process in started], log.read_text()
    finally:
        for process in started:
            process.kill()
            process.wait()


def assert_gives(path, single):
    with np.load(path) as saved:
        np.testing.assert_array_equal(saved["w"], single.draws["w"])
        np.testing.assert_array_equal(saved["log_z"], single.chain_log_z)
        assert saved["bound"] == single.certificate().bound


def test_several_devices_give_the_same_draws_and_the_users_settings_stay(folder):
    codes, log = launch("devices", folder, 1)
    assert codes == [0], log
    assert_gives(folder / "devices.npz", in_small_blocks(noisy_halfplane(), sampler="nuts"))
    assert json.loads((folder / "devices.json").read_text()) == {"used": [0, 1, 2], "changed": []}


@pytest.fixture(scope="module")
def hosts(folder):
    codes, log = launch("hosts", folder, 2)
    assert codes[1] == 9, log
    return codes


def test_hosts_with_different_data_are_refused(hosts, folder):
    for index in range(2):
        assert "the hosts hold different data" in (folder / f"refusal{index}").read_text()


def test_each_host_gets_the_draws_of_a_single_process(hosts, folder, single):
    for index in range(2):
        assert_gives(folder / f"host{index}.npz", single)


def test_when_a_host_dies_the_other_fails_and_the_checkpoint_resumes(hosts, folder, single):
    assert hosts[0] == 1
    assert "no certificate" in (folder / "error").read_text()
    assert not (folder / "never.npz").exists()
    codes, log = launch("resume", folder, 2)
    assert codes == [0, 0], log
    for index in range(2):
        assert_gives(folder / f"resumed{index}.npz", single)
    survivor, dead = (json.loads((folder / f"starts{index}").read_text()) for index in range(2))
    assert survivor == []
    assert min(dead) > 0
