"""The plans and the annealing's state that formats 1 and 2 hold."""

from typing import Any

import numpy as np

from gibbspost.sampling.plan import Arrays, Tuning

# What a chain had where neither its plan nor the user named a number.
_PARTICLES = 256
# Format 1 counted no work. With this much for a move, a block has as many draws as it had then.
_WORK = 1e6
_ROUTE = "An earlier release planned this run, and kept no record of its route."


def upgraded_plan(fields: dict[str, Any]) -> dict[str, Any]:
    """The stored fields of a plan. Its `bridge` must be upgraded by a call of its own."""
    fields = {name: value for name, value in fields.items() if value is not None}
    rungs = len(fields["lams"])
    sampler = str(fields.pop("sampler"))
    tunings = {"leapfrog_steps" if name == "leaps" else name: v for name, v in fields["tunings"].items()}
    # The draws' step was shortened only as they began.
    last = Tuning(**{name: values[-1] for name, values in tunings.items()})
    step = last.shortened(int(fields.pop("shortenings", 0))).step
    changed = {
        "samplers": fields.pop("movers", np.full(rungs, sampler)),
        "thinning": int(fields["thinning"][-1]),
        "tunings": tunings | {"step": np.append(tunings["step"][:-1], step)},
        "route": _ROUTE,
    }
    return {"option": sampler, "particle_count": _PARTICLES, "work": np.full(rungs, _WORK)} | fields | changed


def upgraded_sections(sections: dict[str, Arrays]) -> dict[str, Arrays]:
    """The sections of a checkpoint."""
    upgrades = {"plan": _plan_section, "anneal": _annealing_section, "draw": _drawing_section}
    return {
        name: upgrades.get(name.rpartition("/")[2].partition("-")[0], dict)(arrays)
        for name, arrays in sections.items()
    }


def _under(prefix: str, arrays: Arrays) -> Arrays:
    return {name.removeprefix(prefix): values for name, values in arrays.items() if name.startswith(prefix)}


def _plan_section(arrays: Arrays) -> Arrays:
    own = {name: values for name, values in arrays.items() if "." not in name}
    fields = upgraded_plan(own | {"tunings": _under("tuning.", arrays)})
    fields |= {f"tuning.{name}": values for name, values in fields.pop("tunings").items()}
    if bridge := _under("bridge.", arrays):
        bridge = _plan_section(bridge)
        # A bridge on JAX bore the name of the pilot's sampler, though it always moved around the fit.
        bridge["samplers"] = np.where(bridge["samplers"] == "elliptical", "elliptical", "fitted_hmc")
        fields |= {f"bridge.{name}": values for name, values in bridge.items()}
    return {name: np.asarray(values) for name, values in fields.items()}


def _annealing_section(arrays: Arrays) -> Arrays:
    """Format 1 did not follow the particles' families, so the variance of log Zhat is unknown."""
    return {"family": np.zeros(arrays["energy"].shape, int), "variance": np.nan * arrays["log_z"]} | (
        arrays | ({"+starts": arrays["+starts"][:, :, None]} if "+starts" in arrays else {})
    )


def _drawing_section(arrays: Arrays) -> Arrays:
    """Format 1 kept no Hamiltonians of its trajectories."""
    unknown = {"+hamiltonian": np.full(arrays["+energy"].shape, np.nan)} if "+steps" in arrays else {}
    return unknown | arrays
