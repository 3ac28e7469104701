"""`numpyro_model`: the steered posterior as a NumPyro model, for the user's own `MCMC`."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro.infer import NUTS, init_to_value

from gibbspost.api.options import check_lam, make_run, verb
from gibbspost.api.problem import make_problem, read_for, split_for
from gibbspost.models.base import ModelSpec
from gibbspost.models.families.linear import model_or_default
from gibbspost.models.losses.loss import Loss, check_loss
from gibbspost.models.target import Target
from gibbspost.sampling.kernels.traced.adaptation import for_nuts
from gibbspost.sampling.kernels.traced.potential import steered, step_shift
from gibbspost.sampling.kernels.traced.trajectories import MAX_TREE_DEPTH, InvariantNUTS
from gibbspost.sampling.pilot.driver import make_plan
from gibbspost.sampling.pilot.search import Goal
from gibbspost.sampling.plan import Tuning
from gibbspost.sampling.seeds import Stage


class NumPyroModel(NamedTuple):
    """A NumPyro model of no arguments, and its tuned kernel."""

    model: Callable[[], None]
    kernel: NUTS


@verb
def numpyro_model(
    data: Any,
    lam: float | str,
    *,
    model: ModelSpec | None = None,
    loss: str | Loss = "zero_one",
    target: str | Sequence[str] | None = None,
    drop: Sequence[str] = (),
    groups: Any = None,
    sample_weight: Any = None,
    reserve: int | None = None,
    split_seed: int = 0,
    seed: int = 0,
    progress: bool | None = None,
) -> NumPyroModel:
    """The posterior as `(model, kernel)`, to run with `numpyro.infer.MCMC(kernel, ...)`.

    The model's density is the exact posterior, and its gradient is the steered one. A pilot tunes the kernel
    and gives it a starting point. Its adaptation is off and must stay off: under a steered force, dual
    averaging drives the step to zero. Draws made this way have no certificate. The options are `sample`'s.

    Returns:
        A NumPyro model of no arguments, and its NUTS kernel.

    Raises:
        ValueError: If the model is a finite class, and as `sample` does.

    Examples:
        >>> model, kernel = gp.numpyro_model((X, y), 1.0)
        >>> kernel.model is model
        True
    """
    chosen = check_lam(lam)
    model = model_or_default(model)
    loss = check_loss(loss)
    dataset = read_for(loss, data, target, drop, groups, sample_weight)
    run = make_run(
        ("numpyro_model", dataset.fingerprint, chosen), seed, progress, "nuts", 1, 1, 256, None, None
    )
    problem = make_problem(
        model, loss, split_for(model, dataset, reserve, split_seed), seed
    ).in_numpyro_coordinates()
    if problem.is_finite:
        raise ValueError("Voters is a finite class with nothing for NUTS to move; sample() sums it exactly")
    goal = Goal(chosen, problem.search() if chosen is None else None)
    plan, particles, _ = make_plan(problem.target, goal, run, then_draw=False)
    predictor = problem.setup.predictor
    tuning = for_nuts(problem.target, plan.tuning(-1))
    start = predictor.draws(particles[:1].astype(np.float64), run.seed.rng(Stage.COMPLETE))

    def gibbs_posterior() -> None:
        potential = steered(lambda z: _energy_and_force(problem.target, tuning, z))
        numpyro.factor("gibbs_energy", -tuning.lam.item() * potential(predictor.sample_sites()))

    sites = tuple(sorted(predictor.site_shapes))
    root = tuning.colour(np, np.eye(len(tuning.center)))
    kernel = InvariantNUTS(
        gibbs_posterior,
        step_size=float(tuning.step),
        adapt_step_size=False,
        adapt_mass_matrix=False,
        dense_mass=[sites],
        inverse_mass_matrix={sites: jnp.asarray(predictor.site_covariance(root.T @ root), float)},
        max_tree_depth=MAX_TREE_DEPTH,
        init_strategy=init_to_value(values={name: jnp.asarray(start[name][0], float) for name in sites}),
    )
    return NumPyroModel(gibbs_posterior, kernel)


def _energy_and_force(target: Target, tuning: Tuning, z: jax.Array) -> tuple[jax.Array, jax.Array]:
    """In the precision that the user's JAX runs in."""
    cast, width, lam = jax.tree.map(
        lambda a: jnp.asarray(a, z.dtype if a.dtype.kind == "f" else None), (target, tuning.width, tuning.lam)
    )
    with jax.default_matmul_precision("highest"):
        energy, force = cast.energy_and_force(z[None], width, step_shift(lam))
    return energy[0], jnp.where(jnp.isfinite(force[0]), force[0], 0)
