"""The process is the user's: its BLAS threads, its choice of device, its forks and its imports."""

import os
import subprocess
import sys
import textwrap

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from gibbspost.sampling.runtime import workers


def run(script, **environment):
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(script)],
        capture_output=True,
        text=True,
        timeout=120,
        env={name: value for name, value in os.environ.items() if name != "JAX_PLATFORMS"} | environment,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_overlapping_runs_give_blas_its_threads_back():
    first = workers.workers()
    second = workers.workers()
    with threadpool_limits(2, user_api="blas"):
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        meanwhile = blas_threads()
        second.__exit__(None, None, None)
        assert (min(meanwhile), blas_threads()) == (1, {2})


def test_the_runtime_does_without_jax():
    script = """
        import sys
        from gibbspost.sampling.runtime import devices, hosts
        print(devices.on_accelerator(), hosts.count(), hosts.index(), "jax" in sys.modules)
    """
    assert run(script, JAX_PLATFORMS="cpu") == ["False 1 0 False"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_the_default_device_reaches_every_thread_and_a_late_fork_is_refused():
    script = """
        import os, jax
        jax.config.update("jax_num_cpu_devices", 3)

        def fork():
            if os.fork() == 0:
                from gibbspost.sampling.runtime.devices import local_devices
                try:
                    local_devices()
                    print("runs", flush=True)
                except RuntimeError as error:
                    print("spawn" if "spawn" in str(error) else error, flush=True)
                os._exit(0)
            os.wait()

        fork()
        jax.numpy.ones(1).block_until_ready()
        fork()  # The child is the first to import the package.
        from gibbspost.sampling.runtime.workers import local_groups, workers
        fork()

        def show():
            with workers() as team:
                made = team.map(lambda _: jax.numpy.ones(1).device.id, range(2))
                print([group.device.id for group in local_groups(3)], team.placement().device.id, made)

        show()
        with jax.default_device(jax.devices()[2]):
            show()
        jax.config.update("jax_default_device", jax.devices()[1])
        show()
    """
    assert run(script, JAX_PLATFORMS="cpu") == [
        *("runs", "spawn", "spawn"),
        *("[0, 1, 2] 0 [0, 0]", "[2, 2, 2] 2 [2, 2]", "[1, 1, 1] 1 [1, 1]"),
    ]
