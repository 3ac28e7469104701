"""One process is shared with NumPyro, with XLA's thread pool, with forks and with joblib."""

import os
import re
import subprocess
import sys
import textwrap

import jax
import jax.numpy as jnp
import joblib
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro.infer import log_likelihood

import gibbspost as gp
from gibbspost._support.jax_versions import enable_x64
from gibbspost._support.limits import core_count
from gibbspost.models.user.functions import precision

MINUS_SCORE = gp.Loss(lambda s, y: -s, task="regression")


def run(script):
    """The lines that a script prints. A hang ends in `TimeoutExpired`."""
    command = [sys.executable, "-c", textwrap.dedent(script)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


@pytest.mark.parametrize("order", [(False, True), (True, False)])
@pytest.mark.parametrize("as_argument", [False, True])
def test_an_array_has_the_precision_of_the_mode_that_uses_it(order, as_argument):
    index = np.array([1, 0])
    values = np.array([1 + 1e-12, 2.0])

    def picked(x, index=index, values=values):
        return (x * values)[index]

    programs = []  # JAX keeps its copy of an array for as long as a program holds it.
    for double in order:
        with precision(True) if double else enable_x64(False):
            arguments = (jnp.ones(2), index, values) if as_argument else (jnp.ones(2),)
            programs.append(jax.make_jaxpr(lambda x: picked(x))(jnp.ones(2)))
            for function in (picked, jax.jit(picked)):
                assert function(*arguments).tolist() == [2, 1 + 1e-12 * double]


def test_numpyro_and_a_run_share_an_index_array():
    group = np.repeat(np.arange(3), 2)

    def prior():
        return numpyro.sample("a", dist.Normal().expand([3]))

    def numpyro_model(group):
        numpyro.sample("y", dist.Normal(prior()[group]), obs=np.zeros(6))

    def numpyro_density():
        with enable_x64(False):
            return log_likelihood(numpyro_model, {"a": np.zeros((2, 5, 3))}, group, batch_ndims=2)["y"]

    before = numpyro_density()
    model = gp.Model(prior, lambda a, X: -0.5 * (a[group] ** 2).sum()[None])
    post = gp.sample((None, np.zeros(1)), 1.0, model=model, loss=MINUS_SCORE, progress=False)
    assert post.draws["a"].var() == pytest.approx(1 / 3, rel=0.15)
    assert numpyro_density().dtype == np.float32
    np.testing.assert_array_equal(numpyro_density(), before)


FACTORISATIONS = {
    "cholesky": jnp.linalg.cholesky,
    "solve": lambda a: jnp.linalg.solve(a, a[..., :1] ** 2),
    "eigh": lambda a: jnp.linalg.eigh(a)[1] ** 2,
    "slogdet": lambda a: jnp.linalg.slogdet(a)[1],
    "svd": lambda a: jnp.linalg.svd(a, compute_uv=False),
    "qr": lambda a: jnp.linalg.qr(a)[1] ** 2,
}


@pytest.mark.parametrize("name", FACTORISATIONS)
def test_lapack_gets_one_matrix_at_a_time_and_only_in_our_own_code(name):
    root = np.random.default_rng(0).normal(size=(3, 2, 5, 5))
    matrices = root @ root.swapaxes(-1, -2) + np.eye(5)
    function = jax.jit(jax.vmap(jax.value_and_grad(lambda a: jnp.sin(FACTORISATIONS[name](a)).sum())))

    def batch_axes():
        return set(re.findall(r'@lapack.*num_batch_dims = "(\d)"', function.lower(matrices).as_text()))

    with precision(True):
        ours = function(matrices)
        assert batch_axes() == {"0"} or jax.__version_info__ >= (0, 11, 2)
    with enable_x64(True):
        assert "2" in batch_axes()
        for found, expected in zip(ours, function(matrices), strict=True):
            np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-12)


def test_factorisations_on_every_thread_of_the_pool_come_to_an_end():
    script = """
        import jax, jax.numpy as jnp, numpy as np
        from gibbspost.models.user.functions import precision
        from gibbspost.sampling.runtime.workers import workers

        @jax.jit
        def total(a):
            solved = jnp.linalg.solve(a, a).sum()
            return jnp.linalg.cholesky(4 * a).sum() + solved + jnp.linalg.eigh(a)[0].sum() + (
                jnp.linalg.slogdet(a)[1].sum()
            )

        def once(_):
            with precision(True):
                return float(total(np.tile(np.eye(30), (256, 1, 1))))

        with workers() as team:
            print(set(team.map(once, range(60))))
    """
    assert run(script) == [str({4.0 * 30 * 256})]


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs a choice of cores")
def test_a_callback_on_the_only_thread_of_the_pool_comes_to_an_end():
    """Its argument is so large that `jax.pure_callback` would copy it on that pool."""
    script = """
        import os
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        import jax, numpy as np
        from gibbspost.models.user.callbacks import run_exactly

        def doubled(x):
            return jax.pure_callback(lambda x: 2 * x, x, x, vmap_method="broadcast_all")

        @jax.jit
        def total(x):
            steps = jax.lax.scan(lambda x, _: (run_exactly(lambda: doubled(x)) - x, None), x, length=20)
            return steps[0].sum()

        print({float(total(np.ones(2**19 + extra))) - extra for extra in range(4)})
    """
    assert run(script) == [str({2.0**19})]


FORKED = """
import os, signal
import jax.numpy as jnp, numpy as np
{parent}
def start():
    (jnp.ones((300, 300)) @ jnp.ones((300, 300))).block_until_ready()

def fork(child):
    if not os.fork():
        signal.alarm(100)
        try:
            child()
            print("ran", flush=True)
        except RuntimeError as error:
            print("refused" if "was forked" in str(error) else error, flush=True)
        os._exit(0)
    os.wait()
"""
needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


@needs_fork
def test_a_forked_child_is_refused_before_any_use_of_jax():
    script = """
X = np.random.default_rng(0).normal(size=(200, 3))
data = X, X[:, 0] > 0
own = gp.Model(lambda: numpyro.sample("w", numpyro.distributions.Normal()), lambda w, X: w * X[:, 0])
start()
for model in (gp.LearnedPrior(gp.MLP((3,))), gp.MLP((3,)), own, None):
    fork(lambda: gp.sample(data, 0.5, model=model))
fork(lambda: gp.sample(data, 0.5, loss=gp.Loss(lambda s, y: jnp.tanh(s * y) ** 2, task="binary")))
fork(lambda: gp.numpyro_model(data, 0.5))
"""
    assert run(FORKED.format(parent="import numpyro, gibbspost as gp; gp.sample") + script) == ["refused"] * 6


@pytest.mark.skipif(sys.platform != "linux" or jax.__version_info__ < (0, 10), reason="needs threads' names")
def test_a_fork_before_the_import_is_noticed_among_the_threads_of_other_libraries():
    script = """
def child():
    import pandas, scipy.linalg
    from gibbspost._support.forks import require_unforked
    require_unforked()

fork(lambda: (start(), child()))
start()
fork(child)
"""
    assert run(FORKED.format(parent="") + script) == ["ran", "refused"]


def test_a_joblib_worker_keeps_to_its_share_of_the_cores():
    with joblib.parallel_config("loky", inner_max_num_threads=1):
        assert joblib.Parallel(2)(joblib.delayed(core_count)() for _ in range(2)) == [1, 1]
