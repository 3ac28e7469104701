"""`log_bayes_factor`."""

from gibbspost.records.estimates import Estimate, log_z_difference
from gibbspost.results.base import record_of
from gibbspost.results.posterior import Posterior


def log_bayes_factor(a: Posterior, b: Posterior) -> Estimate:
    """ln Z(a) - ln Z(b), which is above 0 where the data favour the model of `a`.

    Args:
        a: A posterior.
        b: That of another model, at the same `lam` and on the same data. Two NumPyro functions may take
            different arguments, but must observe the same values.

    Returns:
        An `Estimate(value, se, ok)`. `ok` says that both posteriors have `diagnostics.log_z_ok`.

    Raises:
        ValueError: If the two differ in their `lam`, their data or their kind of loss.

    Examples:
        >>> import numpy as np, numpyro, numpyro.distributions as dist
        >>> def model(y, scale):
        ...     numpyro.sample("y", dist.Normal(numpyro.sample("mean", dist.Normal(0, scale))), obs=y)
        >>> a, b = (gp.sample({"y": np.zeros(8), "scale": scale}, model=model) for scale in (1, 10))
        >>> round(gp.log_bayes_factor(a, b).value, 1)
        2.2
    """
    for given in (a, b):
        if not isinstance(given, Posterior):
            raise ValueError(f"log_bayes_factor takes two results of sample; got {type(given).__name__}")
    return log_z_difference(record_of(a), record_of(b))
