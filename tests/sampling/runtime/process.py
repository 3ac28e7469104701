"""The script that `test_processes.py` runs: `process.py ROLE FOLDER [PORT INDEX]`. It writes to FOLDER."""

import functools
import importlib
import json
import os
import sys
from pathlib import Path

import jax
import numpy as np

ROLE = sys.argv[1]
FOLDER = Path(sys.argv[2])
INDEX = int(sys.argv[4]) if len(sys.argv) > 4 else 0


def settings():
    return {name: str(value) for name, value in jax.config.values.items()} | dict(os.environ)


def fit(name, seed=0, **options):
    from tests.exact import noisy_halfplane
    from tests.sampling.support import in_small_blocks

    post = in_small_blocks(noisy_halfplane(seed=seed), **options)
    np.savez(FOLDER / name, w=post.draws["w"], log_z=post.chain_log_z, bound=post.certificate().bound)


def join_the_other_host():
    from jaxlib import _jax

    # JAX's collectives would otherwise listen on the address of the machine's name.
    _jax.make_gloo_tcp_collectives = functools.partial(_jax.make_gloo_tcp_collectives, hostname="127.0.0.1")
    address = f"127.0.0.1:{sys.argv[3]}"
    jax.distributed.initialize(
        address,
        num_processes=2,
        process_id=INDEX,
        coordinator_bind_address=address,
        cluster_detection_method="deactivate",
    )


def watch_blocks(before):
    """Call `before(first draw)` ahead of each block of draws."""
    from gibbspost.sampling.seeds import Seed, Stage

    rng = Seed.rng

    def watched(seed, *steps):
        if steps[0] == Stage.DRAW:
            before(steps[2])
        return rng(seed, *steps)

    Seed.rng = watched


def devices():
    """The user has started JAX, with three devices and 64-bit mode, before importing the package."""
    jax.config.update("jax_num_cpu_devices", 3)
    jax.config.update("jax_enable_x64", True)
    jax.numpy.ones(1).block_until_ready()
    for dependency in ("joblib", "threadpoolctl"):  # Each gives a default to a variable of OpenMP's.
        importlib.import_module(dependency)
    before = settings()
    from gibbspost.sampling.kernels.traced import blocks as nuts

    used = set()
    run_block = nuts.run_block

    def placed(*arguments, **options):
        result = run_block(*arguments, **options)
        used.update(device.id for device in result[0].devices())
        return result

    nuts.run_block = placed
    fit("devices", sampler="nuts")
    after = settings()
    changed = [name for name in before | after if before.get(name) != after.get(name)]
    (FOLDER / "devices.json").write_text(json.dumps({"used": sorted(used), "changed": changed}))


def hosts():
    """Different data, then the same data, then a run in which the second host dies."""
    from gibbspost.sampling.runtime import checkpoint

    join_the_other_host()
    try:
        fit("never", seed=INDEX)
    except ValueError as error:
        (FOLDER / f"refusal{INDEX}").write_text(str(error))
    fit(f"host{INDEX}")
    checkpoint._MIN_SECONDS_BETWEEN_WRITES = checkpoint._WAIT_PER_WRITE_TIME = 0
    watch_blocks(lambda first: os._exit(9) if INDEX == 1 and first > 0 else None)
    try:
        fit("never", checkpoint=FOLDER / "checkpoint")
    except RuntimeError as error:
        (FOLDER / "error").write_text(str(error))
        os._exit(1)  # JAX would wait at exit for the host that has died.


def resume():
    join_the_other_host()
    starts = []
    watch_blocks(starts.append)
    fit(f"resumed{INDEX}", checkpoint=FOLDER / "checkpoint")
    (FOLDER / f"starts{INDEX}").write_text(json.dumps(starts))


{"devices": devices, "hosts": hosts, "resume": resume}[ROLE]()
