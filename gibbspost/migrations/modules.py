"""Pickles name the module of each class. This finds the class, wherever it is now."""

from collections.abc import Callable
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_PACKAGE = "gibbspost"
_RENAMED = {"StandIn": "Placeholder"}
_MODEL_SUBPACKAGES = {
    "families": "feature_models frame_voters kernel linear linear_scores network snapshots stumps voters",
    "losses": "costs",
    "priors": "blended_prior centred_network learned_prior means.blend means.trees",
    "scoring": "ensemble",
}
_FAMILIES = tuple(f"models.families.{name}" for name in _MODEL_SUBPACKAGES["families"].split())
# Each module that is gone or has lost a class, and the modules that now hold its classes and functions.
MOVED = {
    "learners.vote_bounds": ("certificates.vote",),
    "models.features": ("models.scaling", *_FAMILIES),
    "models.means": (),
    "models.means.ridge": ("migrations.ridge",),
    "models.predictors": _FAMILIES,
    "models.spec": (*_FAMILIES, "models.priors.learned_prior", "models.user.model"),
    "models.user_functions": ("models.user.predictor",),
    "models.voter_sets": ("learners.voter_sets",),
    **{
        f"models.{name}": (f"models.{subpackage}.{name}",)
        for subpackage, names in _MODEL_SUBPACKAGES.items()
        for name in names.split()
    },
    "results.certificate": ("certificates.certificate", "certificates.terms"),
    "results.comparison": ("records.comparison",),
    "results.diagnostics": ("records.diagnostics",),
    "results.evaluation": ("records.evaluation",),
    "results.evidence": ("certificates.evidence",),
    "results.path": ("records.path",),
    "results.posterior": ("records.posterior",),
    "results.setup": ("records.setup",),
    "results.stand_ins": ("storage.placeholders",),
    "sampling.tuning": ("sampling.plan",),
}


class Finder:
    """An entry of `sys.meta_path` that imports each old module as one that forwards to its successors."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        package, _, rest = name.partition(".")
        loader: Any = self
        if package != _PACKAGE or rest not in MOVED:
            return None
        return ModuleSpec(name, loader, is_package=not MOVED[rest])

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = forwarding(module.__name__)


def forwarding(module: str) -> Callable[[str], Any]:
    """A module's `__getattr__`, which gives what the module once held."""

    def forward(name: str) -> Any:
        today = _RENAMED.get(name, name)
        for home in () if name.startswith("__") else MOVED[module.partition(".")[2]]:
            if today in (found := vars(import_module(f"{_PACKAGE}.{home}"))):
                return found[today]
        raise AttributeError(f"module {module!r} has no attribute {name!r}")

    return forward
