"""The public names, signatures and members. Changing one breaks users' code, so it must be done here too."""

import dataclasses
import inspect
import subprocess
import sys

import pytest

import gibbspost as gp

SPLIT = "reserve=None, split_seed=0, seed=0, progress=None"
DATA = f"target=None, drop=(), groups=None, sample_weight=None, {SPLIT}"
RUN = "sampler='auto', chains=4, draws=1000, particles=None, moves=None, checkpoint=None"

CALLS = {
    "sample": f"data, lam='auto', *, model=None, loss='zero_one', {DATA}, {RUN}",
    "localized_prior": f"data, beta, *, model=None, loss='zero_one', {DATA}, {RUN}",
    "sweep": (
        f"data, lams=None, *, test=None, model=None, loss='zero_one', {DATA}, sampler='auto', "
        "chains=4, particles=None, moves=None, checkpoint=None"
    ),
    "select": f"data, models, *, weights=None, lam='auto', loss='zero_one', delta=0.05, {DATA}, {RUN}",
    "numpyro_model": f"data, lam, *, model=None, loss='zero_one', {DATA}",
    "compare": f"data, *, test=None, model=None, lam='auto', delta=0.05, learners=(), {DATA}, {RUN}",
    "certify": f"data, *, delta=0.05, method='catoni', loss='zero_one', {DATA}, {RUN}",
    "holdout": (
        f"classifier, data, *, delta=0.05, loss='zero_one', given=None, against=None, target=None, drop=(), "
        f"groups=None, {SPLIT}"
    ),
    "calibrate": f"data, *, model=None, loss, level=0.95, bootstraps=200, parameters=None, {DATA}, {RUN}",
    "GibbsClassifier": (
        f"*, lam='auto', model=None, loss='zero_one', reserve=None, random_state=None, progress=None, {RUN}"
    ),
    "Linear": (
        "standardize=True, intercept=True, prior_mean=0, prior_scale=1, columns=None, *, drop_first=False"
    ),
    "Kernel": "kernel='rbf', gamma=None, standardize=True, *, features='auto', offset=0.0",
    "Stumps": "per_feature=10",
    "MLP": "hidden",
    "Voters": "classifiers",
    "Model": "prior, predict",
    "LearnedPrior": "model, fraction=0.5",
    "Loss": "fn, *, task=None, value_range=None, steer=None",
    "PBGD": "*, variant=1, C=None, model=None, reserve=None, random_state=None",
    "MinCq": "*, mu=None, model=None, reserve=None, random_state=None",
    "KLVote": (
        "*, loss='quadratic', C=0.1, margin_scale=0.1, penalty='kl', model=None, reserve=None, "
        "random_state=None"
    ),
    "PBSC": "*, aligned=True, margin_scale=0.02, C=1.0, model=None, reserve=None, random_state=None",
    "log_bayes_factor": "a, b",
    "verify": "result, data, *, target=None, drop=(), groups=None, sample_weight=None",
    "load": (
        "path, *, model=None, loss=None, data=None, target=None, drop=(), groups=None, sample_weight=None"
    ),
}

BOUNDS = {
    "binomial": "errors, m, delta",
    "c_bound": "mu1, mu2",
    "c_bound_joint": "joint_error, disagreement, kl, m, delta",
    "c_bound_moments": "risk, disagreement, kl, m, delta",
    "c_bound_runs": "risk, cross_disagreement, kl, runs, m, delta",
    "catoni": "risk, kl, m, delta, c, *, linear=False",
    "deviation": "log_z_lam, m, lam, delta, *, kl_to_gibbs=0.0",
    "expected_local": "log_z_lam, log_z_beta, m, lam, beta, *, kl_to_gibbs=0.0",
    "expected_risk": "risk, kl, m, lam, *, linear=False",
    "free_energy": "log_z, m, lam",
    "gaussian_linear": "X, y, w, *, prior_mean=None",
    "general": "risk, kl, m, delta, divergence",
    "general_log_moment": "m, divergence",
    "kl_free": "mu1, mu2, m, delta, *, voter_bound=1.0",
    "kl_lower": "q, budget",
    "kl_upper": "q, budget",
    "local": "log_z_lam, log_z_beta, m, lam, beta, delta, *, eta=None, linear=False",
    "local_posterior": "risk, kl, log_z_beta, m, lam, beta, delta, *, eta=None, linear=False",
    "local_weights": "prior_weights, log_z_lam, log_z_beta, *, c=2.0",
    "localized_kl": "risk, kl, log_z_beta, m, beta",
    "margin_constants": "loss, scale",
    "margin_loss": "empirical_loss, kl, m, delta, *, loss, scale, c=None, linear=False",
    "mcallester": "risk, kl, m, delta",
    "mixture_kl": "weights, prior_weights, kls",
    "mutual_information": "posteriors",
    "optimal_lam": "risk, kl, m, *, approximate=False",
    "oracle": "true_risks, prior_weights, m, lam, *, beta=0.0, kl_to_gibbs=0.0",
    "partially_local": "weights, prior_weights, log_z_lam, log_z_beta, m, lam, beta, delta, *, eta=None",
    "quasi_uniform": "w, *, margin=None, voter_margins=None",
    "quasi_uniform_kl": "w",
    "relative": "worse, better, kl, m, delta, eta",
    "seeger": "risk, kl, m, delta",
    "tandem": "joint_error, kl, m, delta",
    "tandem_runs": "risk, cross_error, kl, runs, m, delta",
    "thermodynamic_integration": "lams, risks, variances, m, *, at=None",
    "transductive": "risk, kl, m, batch, delta",
    "two_step": (
        "weights, prior_weights, log_z_lam, log_z_beta, log_z_gamma, log_z_zeta, m, lam, beta, "
        "delta, xi_mod, *, eta=None"
    ),
    "two_step_temperatures": "lam, beta, *, eta=None",
    "vote_factor_two": "gibbs_bound",
    "xi": "m",
}

MEMBERS = {
    "Posterior": {
        (
            "certificate(delta=None, *, method=None, c=None, of='gibbs', loss=None, given=None, "
            "against=None, data=None, batch=None)"
        ),
        "chain_log_z",
        "classes",
        "coverage",
        "diagnostics",
        "draw_coefficients()",
        "draws",
        "evaluate(data, *, groups=None)",
        "kl",
        "lam",
        "log_z",
        "log_z_se",
        "m",
        "plot(*, axes=None)",
        "predict(X)",
        "predict_draw(X)",
        "predict_gibbs(X, *, seed=None)",
        "predict_proba(X)",
        "risk",
        "save(path, *, include_rows=False)",
        "scores(X)",
        "summary(level=None)",
        "to_arviz(data=None)",
    },
    "Sweep": {
        "bound",
        "certificate(delta=None, *, method=None, c=None, of='gibbs', loss=None, given=None)",
        "diagnostics",
        "free_energy",
        "heat_capacity",
        "kl",
        "lams",
        "local_bound(delta=None, *, lam=None, beta=None, eta=None)",
        "local_bounds()",
        "log_z",
        "log_z_se",
        "log_z_ti",
        "log_z_ti_error",
        "log_z_ti_se",
        "particles(lam=None)",
        "plot(*, axes=None, panels=None, label=None, color=None)",
        "posterior(lam=None, *, draws=1000, progress=None)",
        "risk",
        "save(path, *, include_rows=False)",
        "test_risk",
        "learning_coefficient()",
        "summary()",
        "wbic()",
        "to_arviz()",
        "to_frame(*, delta=None, method=None)",
    },
    "Selection": {
        "beta",
        (
            "certificate(delta=None, *, method=None, of='gibbs', loss=None, given=None, "
            "against=None, data=None, batch=None)"
        ),
        "classes",
        "evaluate(data, *, groups=None)",
        "lam",
        "posteriors",
        "predict(X)",
        "predict_draw(X)",
        "predict_gibbs(X, *, seed=None)",
        "predict_proba(X)",
        "save(path, *, include_rows=False)",
        "to_frame()",
        "weights",
    },
    "Comparison": {"plot(*, axes=None)", "to_frame()"},
    "Certificate": {
        "assumptions",
        "bound",
        "delta",
        "guaranteed",
        "kl",
        "ledger",
        "m",
        "method",
        "of",
        "penalty",
        "risk",
        "to_dict()",
    },
    "Loss": {
        "costs(matrix)",
        "fn",
        "kind",
        "quantile(tau, *, value_range=None)",
        "steer",
        "task",
        "value_range",
    },
}

ESTIMATORS = {
    "GibbsClassifier": {
        (
            "certificate(delta=None, *, method=None, c=None, of='gibbs', loss=None, given=None, "
            "against=None, data=None, batch=None)"
        ),
        "evaluate(data, y=None, *, groups=None)",
        "fit(X, y, sample_weight=None, *, groups=None)",
        "predict(X)",
        "predict_draw(X)",
        "predict_gibbs(X, *, seed=None)",
        "predict_proba(X)",
    },
    "PBGD": {
        "certificate(delta=None, *, of=None, method=None, c=None)",
        "decision_function(X)",
        "evaluate(data, y=None, *, groups=None)",
        "fit(X, y, sample_weight=None, *, groups=None)",
        "predict(X)",
        "predict_gibbs(X, *, seed=None)",
        "predict_proba(X)",
    },
    "MinCq": {
        "certificate(delta=None, *, of=None, method=None, c=None)",
        "decision_function(X)",
        "evaluate(data, y=None, *, groups=None)",
        "fit(X, y, sample_weight=None, *, groups=None)",
        "predict(X)",
        "predict_gibbs(X, *, seed=None)",
    },
    "KLVote": {
        "certificate(delta=None, *, of=None, method=None, c=None)",
        "decision_function(X)",
        "evaluate(data, y=None, *, groups=None)",
        "fit(X, y, sample_weight=None, *, groups=None)",
        "predict(X)",
        "predict_gibbs(X, *, seed=None)",
    },
    "PBSC": {
        "certificate(delta=None, *, of=None, method=None, c=None)",
        "decision_function(X)",
        "evaluate(data, y=None, *, groups=None)",
        "fit(X, y, sample_weight=None, *, groups=None)",
        "predict(X)",
        "predict_gibbs(X, *, seed=None)",
    },
}


def signature(function):
    """As it is written, without annotations, `self` and private parameters."""
    parameters = inspect.signature(function).parameters.values()
    public = [p for p in parameters if p.name != "self" and not p.name.startswith("_")]
    return str(inspect.Signature([p.replace(annotation=p.empty) for p in public]))


def members(cls):
    fields = [field.name for field in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else []
    public = {name: getattr(cls, name, None) for name in {*dir(cls), *fields} if not name.startswith("_")}
    return {name + (signature(value) if callable(value) else "") for name, value in public.items()}


def estimator_methods(cls):
    """The package's own, without those that scikit-learn defines."""
    return {
        name + signature(method)
        for name, method in inspect.getmembers(cls, inspect.isfunction)
        if not name.startswith("_") and method.__module__.startswith("gibbspost") and "_params" not in name
    }


def test_names():
    assert sorted(gp.__all__) == sorted({"bounds", *CALLS, *MEMBERS})
    assert sorted(dir(gp)) == sorted([*gp.__all__, "__version__"])
    assert sorted(gp.bounds.__all__) == sorted(BOUNDS)


@pytest.mark.parametrize("name", CALLS)
def test_signature(name):
    assert signature(getattr(gp, name)) == f"({CALLS[name]})"


def test_signatures_of_the_bounds():
    assert {name: signature(getattr(gp.bounds, name))[1:-1] for name in BOUNDS} == BOUNDS


@pytest.mark.parametrize("name", MEMBERS)
def test_members(name):
    assert members(getattr(gp, name)) == MEMBERS[name]


@pytest.mark.parametrize("name", ESTIMATORS)
def test_estimator_methods(name):
    assert estimator_methods(getattr(gp, name)) == ESTIMATORS[name]


def test_import_and_the_bounds_load_nothing_heavy():
    code = "import sys, gibbspost; gibbspost.bounds.seeger(0.1, 1, 100, 0.05); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert {"gibbspost", "jax", "matplotlib", "pandas", "sklearn"} & set(loaded.split()) == {"gibbspost"}
