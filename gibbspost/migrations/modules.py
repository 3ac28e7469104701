"""Pickles name the module of each class. This finds the class, wherever it is now."""

from collections.abc import Callable
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_PACKAGE = "gibbspost"
_RENAMED = {"StandIn": "Placeholder"}
# Each module that is gone or has lost a class, and the modules that now hold its classes and functions.
MOVED = {
    "learners.vote_bounds": ("certificates.vote",),
    "learners.voter_sets": ("models.voter_sets",),
    "models.features": ("models.scaling", "models.linear", "models.stumps", "models.kernel"),
    "models.means.ridge": ("migrations.ridge",),
    "models.predictors": ("models.linear_scores", "models.network", "models.voters"),
    "models.spec": (
        "models.linear",
        "models.kernel",
        "models.stumps",
        "models.network",
        "models.voters",
        "models.learned_prior",
        "models.user.model",
    ),
    "models.user_functions": ("models.user.predictor",),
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
        return ModuleSpec(name, loader) if package == _PACKAGE and rest in MOVED else None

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
