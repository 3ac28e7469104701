"""Records as pandas frames and as the xarray trees that ArviZ reads."""

import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from gibbspost._version import __version__
from gibbspost.models.base import Draws
from gibbspost.records.assembly import named_draws
from gibbspost.records.comparison import ComparisonRecord
from gibbspost.records.diagnostics import chain_statistics, standard_error
from gibbspost.records.parameters import (
    FULL_DUMMIES,
    axes_of,
    labelled_columns,
    needs_reference_levels,
    reported,
)
from gibbspost.records.posterior import PosteriorRecord
from gibbspost.records.selection import SelectionRecord
from gibbspost.records.setup import Setup
from gibbspost.records.sweep import Formula, SweepRecord
from gibbspost.sampling.seeds import Stage

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr


_SWEEP_COLUMNS = (
    *("log_z", "log_z_se", "log_z_ti", "log_z_ti_se", "log_z_ti_error"),
    *("risk", "test_risk", "kl", "free_energy", "heat_capacity", "bound"),
)
_ARVIZ_NAMES = {"acceptance": "acceptance_rate", "steps": "n_steps", "hamiltonian": "energy"}


def summary_frame(post: PosteriorRecord, level: float) -> "pd.DataFrame":
    import pandas as pd

    from gibbspost.views.summary import Summary

    labels, values = labelled_columns(post.setup, reported(post.setup, post.draws))
    flat = values.reshape(-1, len(labels))
    lower, upper = np.quantile(flat, [(1 - level) / 2, (1 + level) / 2], axis=0)
    statistics = dict(zip(("r_hat", "ess_bulk", "ess_tail"), chain_statistics(values), strict=True))
    frame = pd.DataFrame(
        {"mean": flat.mean(0), "sd": flat.std(0), "lower": lower, "upper": upper, **statistics}, labels
    )
    calibrated = False
    verdict = "not calibrated"
    if (found := post.calibration) is not None and found.level == level:
        if found.calibrated is None:
            calibrated = not found.failure
            verdict = "calibrated on average" if calibrated else verdict
        else:
            frame = Summary(frame.assign(coverage=found.own_coverage, calibrated=found.calibrated))
            calibrated = bool(found.calibrated.all())
            verdict = "calibrated" if calibrated else "some calibrated" if found.calibrated.any() else verdict
    note = f"{100 * level:g}% intervals, {verdict}"
    if needs_reference_levels(post.setup):
        frame = Summary(frame)
        frame.attrs["advice"] = FULL_DUMMIES
    frame.attrs.update(level=level, calibrated=calibrated, note=note)
    return frame.rename_axis(columns=note)


def sweep_frame(sweep: SweepRecord) -> "pd.DataFrame":
    from gibbspost.views.bound_tables import BoundTable

    return BoundTable({"lam": sweep.lams, **{name: getattr(sweep, name) for name in _SWEEP_COLUMNS}})


def sweep_summary_frame(sweep: SweepRecord, *, sampled_only: bool = False) -> "pd.DataFrame":
    """An error is the larger of what the chains' spread and independent particles would give."""
    import pandas as pd

    if sweep.starts is None:
        raise ValueError("a finite class has no parameters to summarise; use posterior(lam).draws")
    setup = sweep.setup
    frames = {}
    for index, lam in enumerate(np.unique(sweep.lams)):
        draws = named_draws(setup, sweep.starts[:, index].astype(np.float64), sweep.seed)
        draws = setup.predictor.sampled_sites(draws) if sampled_only else draws
        labels, values = labelled_columns(setup, reported(setup, draws))
        mean = values.mean(axis=(0, 1))
        sd = values.std(axis=(0, 1))
        mean_se, variance_se = (
            np.fmax(standard_error(each.mean(axis=1)), each.std(axis=(0, 1)) / np.sqrt(each[..., 0].size))
            for each in (values, (values - mean) ** 2)
        )
        sd_se = variance_se / np.where(sd > 0, 2 * sd, 1)
        frames[lam] = pd.DataFrame({"mean": mean, "sd": sd, "mean_se": mean_se, "sd_se": sd_se}, labels)
    return pd.concat(frames, names=["lam", "parameter"])


def rebounded_frame(sweep: SweepRecord, delta: float | None, method: str | Formula | None) -> "pd.DataFrame":
    """`sweep_frame` under another delta or theorem, with a column that says which bounds are guaranteed."""
    frame = sweep_frame(sweep)
    rows = range(len(sweep.lams))
    if callable(method):
        return frame.assign(bound=[sweep.own_bound_at(row, method, delta) for row in rows], guaranteed=False)
    found = [sweep.certificate_at(row, delta, "seeger" if method is None else method) for row in rows]
    return frame.assign(bound=[each.bound for each in found], guaranteed=[each.guaranteed for each in found])


def local_bounds_frame(sweep: SweepRecord) -> "pd.DataFrame":
    from gibbspost.views.bound_tables import BoundTable

    unreached = (np.nan, np.nan, np.nan, False)
    rows = [
        (lam, beta, *((found.bound, found.risk, found.kl, found.guaranteed) if found else unreached))
        for lam, beta, found in sweep.local_certificates()
    ]
    return BoundTable(rows, columns=["lam", "beta", "bound", "risk", "kl", "guaranteed"])


def selection_frame(selection: SelectionRecord) -> "pd.DataFrame":
    import pandas as pd

    posteriors = selection.posteriors
    weights = {"prior_weight": selection.prior_weights, "weight": selection.weights}
    figures = {name: [getattr(post, name) for post in posteriors] for name in ("risk", "kl", "log_z")}
    return pd.DataFrame({"model": [post.setup.model for post in posteriors], **weights, **figures})


def comparison_frame(comparison: ComparisonRecord) -> "pd.DataFrame":
    import pandas as pd

    from gibbspost.views.bound_tables import BoundTable

    index = pd.Index(list(comparison.rows)).set_names(["method", "lam"] if comparison.lams else ["method"])
    return BoundTable([row.cells() for row in comparison.rows.values()], index)


def variable_names(draws: Draws) -> dict[str, str]:
    """Each site's name in xarray and netCDF, which allow no slash in it, and no name of an axis."""
    taken = {"", ".", "..", "chain", "draw"}
    taken |= {f"{name}_dim_{axis}" for name, values in draws.items() for axis in range(values.ndim)}
    names = {}
    for name in draws:
        variable = "".join(letter if letter != "/" and letter.isprintable() else "." for letter in name)
        while variable in taken or (variable != name and variable in draws):
            variable += "_"
        names[name] = variable
        taken |= {variable, *(f"{variable}_dim_{axis}" for axis in range(draws[name].ndim))}
    return names


def _draws_dataset(setup: Setup, draws: Draws, leading: dict[str, Any]) -> "xr.Dataset":
    import xarray as xr

    variables = {}
    coordinates = dict(leading)
    for name, values in zip(variable_names(draws).values(), draws.values(), strict=True):
        axes = axes_of(setup, name, values.shape[len(leading) :])
        variables[name] = ((*leading, *axes), values.copy())
        coordinates |= axes
    attributes = {"inference_library": "gibbspost", "inference_library_version": __version__}
    return xr.Dataset(variables, coordinates, attributes)


def posterior_tree(post: PosteriorRecord) -> "xr.DataTree":
    """The groups that need no training data."""
    import xarray as xr

    chains, draws = post.sampling.statistics["risk"].shape
    leading = {"chain": np.arange(chains), "draw": np.arange(draws)}
    statistics = {_ARVIZ_NAMES.get(name, name): values for name, values in post.sampling.statistics.items()}
    if "diverging" in statistics:
        statistics["diverging"] = statistics["diverging"] > 0
    shown = reported(post.setup, post.draws)
    draws = post.draws | {name: values for name, values in shown.items() if name not in post.draws}
    if shown.get("w") is not draws.get("w"):  # A linear regression's weights, in the user's units.
        draws["coefficients"] = shown["w"]
    groups = {"posterior": draws, "sample_stats": statistics}
    datasets = {group: _draws_dataset(post.setup, values, leading) for group, values in groups.items()}
    datasets["posterior"].attrs["lam"] = post.lam
    return xr.DataTree.from_dict(datasets)


def with_pointwise(tree: "xr.DataTree", groups: dict[str, Draws], observed: Draws) -> "xr.DataTree":
    """With more groups of draws, and the observed data. A site has the same names of axes in all of them."""
    import xarray as xr

    def dataset(sites: Draws, leading: dict[str, Any]) -> "xr.Dataset":
        variables = {}
        coordinates = dict(leading)
        for name, values in zip(variable_names(sites).values(), sites.values(), strict=True):
            axes = {f"{name}_dim_{i}": np.arange(size) for i, size in enumerate(values.shape[len(leading) :])}
            variables[name] = ((*leading, *axes), values)
            coordinates |= axes
        return xr.Dataset(variables, coordinates)

    leading = {axis: tree["posterior"][axis].to_numpy() for axis in ("chain", "draw")}
    datasets = {name: node.to_dataset() for name, node in tree.children.items()}
    datasets |= {name: dataset(sites, leading) for name, sites in groups.items()}
    return xr.DataTree.from_dict(datasets | ({"observed_data": dataset(observed, {})} if observed else {}))


def sweep_tree(sweep: SweepRecord) -> "xr.DataTree":
    """The group `sweep` holds the curves, and `posterior` each chain's kept particle at each distinct lam."""
    import xarray as xr

    curves = sweep_frame(sweep).set_index("lam")
    variables: dict[str, Any] = {name: ("lam", column.to_numpy()) for name, column in curves.items()}
    variables["chain_log_z"] = (("chain", "lam"), sweep.reading.log_z)
    datasets = {"sweep": xr.Dataset(variables, {"lam": sweep.lams})}
    if (starts := sweep.starts) is not None:
        flat = starts[:, :, 0].reshape(-1, starts.shape[3]).astype(np.float64)
        named = sweep.setup.predictor.draws(flat, sweep.seed.rng(Stage.COMPLETE))
        kept = {name: values.reshape(len(starts), 1, -1, *values.shape[1:]) for name, values in named.items()}
        leading = {
            "chain": np.arange(len(starts)),
            "draw": [0],
            "lam" + "_" * ("lam" in kept): np.unique(sweep.lams),
        }
        datasets["posterior"] = _draws_dataset(sweep.setup, kept, leading)
    return xr.DataTree.from_dict(datasets)


def for_arviz(tree: "xr.DataTree") -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # ArviZ 0.23 announces its successor on import.
        import arviz

    return arviz.InferenceData.from_datatree(tree) if arviz.__version__.startswith("0.") else tree
