"""The file format: every class that a file may hold, and the name under which each field is stored.

A stored name never changes. When a class moves or a field is renamed, only its right-hand side here does.
"""

from pkgutil import resolve_name
from typing import Any, NamedTuple

VERSION = 3


class Stored(NamedTuple):
    """How one class is stored.

    Attributes:
        home: `module:class`. It is imported when a file needs it, since some classes bring JAX.
        fields: The stored names, in order. `stored=field` where the class calls it something else.
        when_set: More names, stored only where the value is not the class's default.
        unsaved: Fields that hold the user's code, which `load` puts back, or what that code has answered.
    """

    home: str
    fields: str
    when_set: str = ""
    unsaved: str = ""

    def names(self) -> dict[str, str]:
        """The class's field for each stored name."""
        entries = f"{self.fields} {self.when_set}".split()
        return {entry.partition("=")[0]: entry.rpartition("=")[2] for entry in entries}

    def resolve(self) -> type:
        return resolve_name(f"gibbspost.{self.home}")

    def build(self, stored: dict[str, Any]) -> Any:
        names = self.names()
        return self.resolve()(**{names[name]: value for name, value in stored.items()})


CLASSES = {
    "posterior": Stored(
        "records.posterior:PosteriorRecord",
        "lam draws risk chain_log_z _setup=setup _sampling=sampling _evidence=evidence "
        "_calibration=calibration",
        "pick diagnosed",
    ),
    "sweep": Stored(
        "records.sweep:SweepRecord",
        "lams _setup=setup _training=kept _path=path _plan=plan _starts=starts _seed=seed _chains=chains",
    ),
    "selection": Stored(
        "records.selection:SelectionRecord",
        "weights posteriors lam beta _prior_weights=prior_weights _log_z=log_z "
        "_global_terms=global_terms _local_terms=local_terms",
        "picked",
    ),
    "sampling": Stored(
        "records.posterior:Sampling",
        "sampler statistics thinning scale_free mixing_lam exact_weights divergences missed log_z_variance",
        "route walkers doubt",
    ),
    "calibration": Stored(
        "records.posterior:Calibration", "level coverage bootstraps failure", "own_coverage chosen calibrated"
    ),
    "diagnostics": Stored(
        "records.diagnostics:Diagnostics", "rhat ess problems divergences route", "log_z_problems"
    ),
    "withheld": Stored("storage.withholding:Withheld", "shape sealed order"),
    "setup": Stored(
        "records.setup:Setup",
        "predictor loss schema terms model m delta baseline notes quantiles target_quantiles",
        "rows weight certified_only set_aside",
    ),
    "training": Stored("records.setup:Training", "X y certified", "weights groups"),
    "path": Stored(
        "records.path:Path",
        "rungs log_z log_weights energy certified_risk test_risk exact least_ess clipped nans",
    ),
    "evidence": Stored(
        "certificates.evidence:Evidence", "risk kl joint_error disagreement runs clipped nans", "counts"
    ),
    "counts": Stored("certificates.counts:Counts", "sizes risks joint_errors confusion"),
    "pick": Stored("records.pick:Pick", "place evidence choices"),
    "terms": Stored(
        "certificates.terms:Terms",
        "m faults assumptions choices provenance seen",
        "method prior_risks shares_events class_faults",
    ),
    "choice": Stored("certificates.terms:Choice", "name share others"),
    "stand_in": Stored("storage.placeholders:Placeholder", "name keyword answers"),
    "plan": Stored(
        "sampling.plan:Plan",
        "lams samplers moves tunings work particle_count thinning mixing_lam resample_below step_sizes",
        "option levels bridge log_z_variance route walkers restarts doubt",
    ),
    "seed": Stored("sampling.seeds:Seed", "entropy path"),
    "seen_rows": Stored("data.repeats:SeenRows", "marks chance total"),
    "schema": Stored(
        "data.schema:Schema",
        "names source_columns from_table classes target drop notes columns",
        "groups sample_weight target_columns notations sparse",
        unsaved="appended",
    ),
    "sparse_rows": Stored("data.sparse:SparseRows", "values columns starts width"),
    "notation": Stored("tables.notation:Notation", "decimal thousands order unit"),
    "column": Stored("data.columns:Column", "name kind fill levels exact coded", "missed"),
    "loss": Stored("models.losses.loss:Loss", "fn task value_range steer _tau", "_costs _labels"),
    "model": Stored("models.user.model:Model", "prior predict"),
    "voters": Stored("models.families.voters:Voters", "classifiers"),
    "linear_predictor": Stored(
        "models.families.linear_scores:LinearPredictor",
        "features basis mean scale target kernel_mean",
        "prior_risks keeps_lengths",
    ),
    "network_predictor": Stored("models.families.network:NetworkPredictor", "scaling widths target"),
    "voters_predictor": Stored("models.families.voters:VotersPredictor", "model classes", "readers", "known"),
    "frame_voters": Stored("models.families.frame_voters:FrameVoters", "positions values dtypes unsteady"),
    "user_predictor": Stored("models.user.predictor:UserPredictor", "model shapes"),
    "function_predictor": Stored(
        "models.user.function:FunctionPredictor",
        "function shapes observations revealing observed_hash arrays_hash arguments answers",
    ),
    "arguments": Stored("models.user.arguments:Arguments", "values in_jax"),
    "centred_network": Stored(
        "models.priors.centred_network:CentredNetwork", "scaling widths target mean spread prior_risks"
    ),
    "blend": Stored("models.priors.means.blend:Blend", "standardized unscaled forest greedy recipe"),
    "fourier_ridge": Stored("models.priors.means.fourier_ridge:FourierRidge", "kernel seed weights"),
    "kernel_ridge": Stored("migrations.ridge:KernelRidge", "kernel centres weights"),
    "priced_mean": Stored("models.priors.means.priced:PricedMean", "mean costs"),
    "trees": Stored(
        "models.priors.means.trees:Trees", "scaling constant roots column threshold left right output value"
    ),
    "kernel_mean": Stored("models.families.linear_scores:KernelMean", "features weights"),
    "scaling": Stored("models.scaling:Scaling", "center scale clip"),
    "kernel_function": Stored("models.families.kernel:KernelFunction", "kind gamma offset scaling"),
    "linear_features": Stored("models.families.linear:LinearFeatures", "columns scaling intercept names"),
    "stump_features": Stored("models.families.stumps:StumpFeatures", "thresholds active names"),
    "gram_features": Stored("models.families.kernel:GramFeatures", "kernel rows projection"),
    "fourier_features": Stored("models.families.kernel:FourierFeatures", "scaling frequencies"),
}
_TAGS = {f"gibbspost.{stored.home}": tag for tag, stored in CLASSES.items()}


def as_stored(value: Any) -> tuple[str, dict[str, Any]]:
    """(the tag of `value`'s class, its fields by their stored names)."""
    cls = type(value)
    if (tag := _TAGS.get(f"{cls.__module__}:{cls.__qualname__}")) is None:
        raise TypeError(f"the saved format has no place for a {cls.__name__}")
    optional = CLASSES[tag].when_set.split()
    return tag, {
        name: getattr(value, field)
        for name, field in CLASSES[tag].names().items()
        if name not in optional or not _is_default(getattr(value, field), getattr(cls, field))
    }


def _is_default(value: Any, default: Any) -> bool:
    return value is None if default is None else bool(value == default)
