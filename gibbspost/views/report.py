"""What `print` shows: the verdict and its remedy first, then the set-up, the risks and the certificates."""

import textwrap
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from gibbspost._support.messages import listing
from gibbspost._support.reports import report, table
from gibbspost._support.reports import row as _row
from gibbspost.certificates.certificate import (
    Caution,
    Certificate,
    headline,
    readings,
    rounded_up,
    spending_note,
)
from gibbspost.certificates.questions import is_sampled
from gibbspost.records.comparison import ComparisonRecord
from gibbspost.records.diagnostics import AGAINST_DIVERGENCES, RERUN, Diagnostics
from gibbspost.records.parameters import FULL_DUMMIES, labelled_columns, needs_reference_levels, reported
from gibbspost.records.pick import NO_FIXED_DRAW
from gibbspost.records.posterior import Calibration, PosteriorRecord
from gibbspost.records.selection import SelectionRecord
from gibbspost.records.setup import Setup
from gibbspost.records.sweep import SweepRecord
from gibbspost.views.exports import comparison_frame, sweep_frame

_PREDICTORS = {"gibbs": "predict_gibbs", "draw": "predict_draw", "vote": "predict (vote)"}


def _size(setup: Setup) -> str:
    return f"{setup.m} rows" if setup.rows is None else f"{setup.rows} rows in {setup.m} groups"


def _setup_rows(setup: Setup) -> list[str]:
    if setup.loss.kind.is_likelihood:
        size = f"{setup.m} observations" if setup.m > 1 else "one term of the likelihood"
        return [
            _row("model", f"{setup.model}, with {setup.predictor.draw_size} parameters"),
            _row("data", size),
        ]
    classes = setup.schema.classes
    task = "regression" if classes is None else f"{len(classes)} classes"
    counted = "independent pairs certified" if setup.loss.kind.ranks else "certified"
    return [
        _row("model", f"{setup.model}, loss {setup.loss}"),
        _row(
            "data", f"{_size(setup)} ({setup.terms.m} {counted}), {len(setup.schema.names)} features, {task}"
        ),
        *(_row("note", note) for note in (*setup.schema.notes, *setup.notes)),
    ]


def _certificate_rows(
    setup: Setup, certificates: Mapping[str, Callable[[], Certificate]], predictors: Sequence[str] = ()
) -> list[str]:
    """`predictors` says what the bounds cover, where their labels do not."""
    try:
        issued = {name: issue() for name, issue in certificates.items()}
    except ValueError as error:
        return ["No certificate: " + str(error)]
    rows: list[str] = ["Certificates", *(_row(name, headline(found)) for name, found in issued.items())]
    rows += [_row("predictor", line) for line in predictors]
    if len(issued) > 1:
        rows.append(_row("note", spending_note(len(issued))))
    if setup.baseline is not None and (setup.loss.kind.is_error_rate or setup.loss.value_range is None):
        rows.append(
            _row("for scale", f"always guessing the largest class errs on {setup.baseline:.4f} of the rows")
        )
    guaranteed = all(found.guaranteed for found in issued.values())
    faults = () if guaranteed else setup.terms.resting_on().faults
    rows += [_row("why not", fault) for fault in faults]
    # Each predictor has its own count of clipped values, and the first one's is enough.
    cautions = (line for found in issued.values() for line in found.assumptions if isinstance(line, Caution))
    topics = {line.partition(";")[0]: line for line in reversed(list(cautions))}
    return rows + [_row("note", line) for line in reversed(topics.values())]


def _verdict(post: PosteriorRecord) -> list[str]:
    if post.sampling.exact:
        return ["Exact: the posterior was summed over every voter, so nothing had to mix."]
    found = post.diagnostics
    if found.ok:
        few = f"{found.divergences}, too few to fail the check. {AGAINST_DIVERGENCES}"
        notes = [_row("divergences", few)] if found.divergences else []
        return [f"Mixed: R-hat {found.rhat:.3f}, least ESS {found.ess:.0f}.", *notes]
    lines = [
        "NOT MIXED: do not read these draws as the Gibbs posterior.",
        *(_row("problem", p) for p in found.problems),
    ]
    setup = post.setup
    if (setup.loss.value_range or usual_loss(post)) and not post.evidence.nans and not setup.terms.faults:
        lines.append(_row("certificate", f"It still holds, since it covers these very draws. {RERUN}"))
    return lines


def _log_z_rows(found: Diagnostics) -> list[str]:
    """Nothing, where both verdicts pass."""
    if found.log_z_ok:
        return [] if found.ok else [_row("log Z", "It passed its own checks.")]
    own = [problem for problem in found.log_z_problems if problem not in found.problems]
    return [_row("log Z", " ".join(["It is rough, and its error bar may not hold.", *own]))]


def _route_rows(route: str) -> list[str]:
    return [_row("route", route)] if route else []


def _calibration_rows(post: PosteriorRecord, found: Calibration) -> list[str]:
    reached = f"{100 * found.level:g}% intervals cover in {found.coverage:.1%}"
    rows: list[str] = [_row("calibration", f"{reached} of {found.bootstraps} bootstrap samples")]
    if found.chosen is None or found.calibrated is None:
        return rows
    labels = np.array(labelled_columns(post.setup, reported(post.setup, post.draws))[0])
    rows.append(_row("lam set by", listing(labels[found.chosen], 5) or "the fitted values"))
    if not found.failure and not found.calibrated.all():
        rows.append(_row("not calibrated", f"{listing(labels[~found.calibrated], 5)}; see summary()"))
    return rows


def describe_posterior(post: PosteriorRecord) -> str:
    setup = post.setup
    sampling = post.sampling
    chains, draws = sampling.statistics["risk"].shape
    thinned = f", thinned by {sampling.thinning}" if sampling.thinning > 1 else ""
    walkers = f" from {sampling.walkers} walkers each" if sampling.walkers > 1 else ""
    digits = 3 if 0 < post.log_z_se < 0.02 else 2
    lines = [
        *_verdict(post),
        f"Gibbs posterior at lam = {post.lam:.4g}",
        *_setup_rows(setup),
        _row("sampler", f"{sampling.sampler}, {chains} chains of {draws} draws{walkers}{thinned}"),
        *_route_rows(sampling.route),
        _row("training risk", f"{post.risk:.4f}"),
        _row("estimates", f"KL {post.kl:.2f}, log Z {post.log_z:.{digits}f} +/- {post.log_z_se:.{digits}f}"),
        *_log_z_rows(post.diagnostics),
    ]
    if needs_reference_levels(setup):
        lines.append(_row("note", FULL_DUMMIES))
    if (calibration := post.calibration) is not None:
        lines += _calibration_rows(post, calibration)
        if calibration.failure:
            lines.insert(0, f"NOT CALIBRATED: {calibration.failure}")
    certificates = {
        _PREDICTORS[of]: partial(post.certificate, of=of, loss=usual_loss(post))
        for of in usual_predictors(post)
    }
    lines += _certificate_rows(setup, certificates)
    if not setup.predictor.has_fixed_draws and setup.loss.value_range is not None:
        lines.append(_row("note", f"There is no predict_draw: {NO_FIXED_DRAW}."))
    return report(lines)


def usual_loss(result: PosteriorRecord | SelectionRecord) -> str | None:
    """The loss whose bounds are shown: the sampled one, or the error rate if that one has no range."""
    counts = result.evidence.counts
    named = counts is not None and counts.confusion is not None
    return "zero_one" if named and result.setup.loss.value_range is None else None


def usual_predictors(result: PosteriorRecord | SelectionRecord) -> list[str]:
    """The values of `of=` whose bounds are shown."""
    voting = result.setup.loss.kind.is_error_rate or usual_loss(result) is not None
    return ["gibbs", *["draw"] * result.has_pick, *["vote"] * voting]


def usual_certificates(
    result: PosteriorRecord | SelectionRecord | SweepRecord,
    given: Any = None,
    loss: str | None = None,
    delta: float | None = None,
) -> dict[str, Certificate]:
    """The bounds that are shown, by their `of=`."""
    if not isinstance(result, SweepRecord):
        asked = {"loss": loss or usual_loss(result), "given": given}
        return {of: result.certificate(delta, of=of, **asked) for of in usual_predictors(result)}
    if given is not None or not is_sampled(loss, result.setup.loss, result.setup.schema.classes):
        raise ValueError("a sweep keeps no counts by class; save its posterior(lam), and ask that")
    return {"gibbs": result.certificate_at(result.index(None), delta)}


def bound_rows(issued: dict[str, Certificate]) -> list[str]:
    rows: list[str] = []
    for of, found in issued.items():
        rows += [
            _row(_PREDICTORS[of], headline(found)),
            *(_row("", text) for text in readings(found).values()),
        ]
    return rows + [_row("note", spending_note(len(issued)))] * (len(issued) > 1)


def describe_verified(setup: Setup, issued: dict[str, Certificate]) -> str:
    """The bounds, and all that any of them rests on."""
    assumptions = dict.fromkeys(line for found in issued.values() for line in found.assumptions)
    return report(
        [
            "Verified: the result agrees with the data.",
            _row("data's hash", setup.terms.provenance["data_hash"]),
            *_setup_rows(setup),
            "Certificates",
            *bound_rows(issued),
            "They rest on",
            *(
                textwrap.fill(line, 110, initial_indent="  - ", subsequent_indent="    ")
                for line in assumptions
            ),
        ]
    )


def describe_sweep(sweep: SweepRecord) -> str:
    found = sweep.diagnostics
    lams = sweep.lams
    verdict = (
        "Exact: summed over every voter."
        if sweep.path.exact
        else "Checks passed: the estimates of log Z agree."
    )
    failure = (
        "log_z_ti is rough, but log_z passed its own checks" if found.log_z_ok else "log Z and KL are rough"
    )
    holding = " The global certificates still hold." * (sweep.setup.loss.value_range is not None)
    lines = [
        verdict if found.ok else f"CHECKS FAILED: {failure}.{holding}",
        *(_row("problem", problem) for problem in found.problems),
        f"Sweep of {len(lams)} temperatures, lam from {lams.min():.3g} to {lams.max():.3g}",
        *_setup_rows(sweep.setup),
        *_route_rows("" if sweep.plan is None else sweep.plan.route),
    ]
    certificates: dict[str, Callable[[], Certificate]] = {"global": sweep.certificate}
    predictors = []
    if not np.isnan(sweep.bound).any():
        best = sweep.index(None)
        tested = "" if np.isnan(sweep.test_risk[best]) else f", test risk {sweep.test_risk[best]:.4f}"
        lines.append(
            _row(
                "best lam", f"{lams[best]:.7g}: risk {sweep.risk[best]:.4f}{tested}, KL {sweep.kl[best]:.2f}"
            )
        )
        call = "posterior" if sweep.path.exact else "particles"
        predictors.append(f"global: {call}(lam={lams[best]:.7g}).predict_gibbs")
        if not sweep.setup.local_refusal and any(found for _, _, found in sweep.local_certificates()):
            local = sweep.local_bound()
            certificates["local"] = lambda: local
            predictors.append(f"local: posterior(lam={local.to_dict()['lam']:.7g}).predict_gibbs")
    return report(lines + _certificate_rows(sweep.setup, certificates, predictors))


def sweep_table(sweep: SweepRecord) -> list[str]:
    frame = sweep_frame(sweep)[["lam", "log_z", "log_z_se", "risk", "test_risk", "kl"]]
    frame = frame.assign(bound=rounded_up(sweep.bound)).dropna(axis=1, how="all")
    note = "Each row's bound covers particles(lam).predict_gibbs, and they all hold at once."
    return [note, table(frame, index=False, float_format="{:.4f}".format)]


def describe_selection(selection: SelectionRecord) -> str:
    unmixed = [str(index) for index, post in enumerate(selection.posteriors) if not post.diagnostics.ok]
    verdict = f"NOT MIXED: model {', '.join(unmixed)}; see its posterior. The global certificate still holds."
    setup = selection.setup
    certificates: dict[str, Callable[[], Certificate]] = {"global": selection.certificate}
    if not setup.local_refusal:
        certificates["partially local"] = lambda: selection.certificate(method="partially_local")
        certificates["two-step"] = lambda: selection.certificate(method="two_step")
    predictors = [f"{', '.join(certificates)}: the mixture's predict_gibbs"]
    if selection.has_pick:
        certificates["predict_draw"] = lambda: selection.certificate(of="draw")
        predictors.append(f"predict_draw: one draw of model {selection.picked}")
    return report(
        [
            verdict if unmixed else "Mixed: every model's posterior passed its checks.",
            f"Mixture of {len(selection.weights)} models at lam = {selection.lam:.4g}, "
            f"beta = {selection.beta:.4g}",
            *(
                _row(f"weight {weight:.4f}", f"risk {post.risk:.4f}, KL {post.kl:5.2f}: {post.setup.model}")
                for weight, post in zip(selection.weights, selection.posteriors, strict=True)
            ),
            *_certificate_rows(
                setup,
                {f"{name} ": issue for name, issue in certificates.items()},
                predictors,
            ),
        ]
    )


def describe_comparison(comparison: ComparisonRecord) -> str:
    frame = comparison_frame(comparison)
    post = comparison.rows["gibbs"].fitted
    frame["bound"] = rounded_up(frame["bound"])
    frame = frame.dropna(axis=1, how="all").rename_axis(None)
    frame.columns = [name.removesuffix("_risk") for name in frame.columns]
    coarse = dict.fromkeys(("kl", "seconds", "price"), "{:.1f}".format)
    faults = {
        name: row.certificate.assumptions[0]
        for name, row in comparison.rows.items()
        if not row.certificate.guaranteed
    }
    error = "and one chain gives no error bar" if np.isnan(post.log_z_se) else f"+/- {post.log_z_se:.2f}"
    lines = [
        *(
            f"NOT MIXED: {name}; print that posterior for the remedy. Its bound covers these very draws."
            for name in ("gibbs", "gibbs_learned_prior")
            if not comparison.rows[name].fitted.diagnostics.ok
        ),
        f"Comparison on {post.m} {comparison.unit}: {comparison.model}, lam = {post.lam:.4g}",
        table(frame, formatters=coarse, float_format="{:.4f}".format, na_rep="-"),
        f"Each bound spends the whole of delta = {comparison.rows['gibbs'].certificate.delta:g}. "
        "To keep the best of K rows, pass delta / K.",
        "comparison[name] is the fitted object. A bound of gibbs covers its predict_gibbs, and any other "
        "its predict.",
        f"price estimates KL(Q_w || Q_lam) in nats, {error}.",
        *(
            f"Not guaranteed ({', '.join(name for name in faults if faults[name] == fault)}): {fault}"
            for fault in dict.fromkeys(faults.values())
        ),
    ]
    return report(lines)


def describe_curves(comparison: ComparisonRecord) -> str:
    rows = comparison.rows
    lams = comparison.lams
    frame = comparison_frame(comparison)
    first = rows["gibbs", lams[0]]
    sweep = first.fitted
    delta = first.certificate.delta
    shown = frame.rename(columns={"train_gibbs_risk": "train", "test_gibbs_risk": "test"})
    shown = shown.assign(bound=rounded_up(frame["bound"]))[["train", "test", "kl", "bound", "price"]]
    wide = shown.unstack("method").swaplevel(axis=1)[["gibbs", "pbgd3"]].dropna(axis=1, how="all")
    formats = [("{:.1f}" if name in ("kl", "price") else "{:.4f}").format for _, name in wide.columns]
    best = frame["bound"].groupby("method").idxmin()
    faults = (row.certificate.assumptions[0] for row in rows.values() if not row.certificate.guaranteed)
    error = np.max(sweep.log_z_se)
    return report(
        [
            *["CHECKS FAILED: the price is rough. The bounds still hold."] * (not sweep.diagnostics.ok),
            *(_row("problem", problem) for problem in sweep.diagnostics.problems),
            f"Comparison at {len(lams)} temperatures: {comparison.model}",
            table(wide.rename(index="{:.4g}".format).rename_axis(columns=[None, None]), formatters=formats),
            *(
                _row(f"best {name}", f"lam = {lam:.4g}: {headline(rows[name, lam].certificate)}")
                for name, lam in best
            ),
            _row(
                "note",
                f"Each row gets delta / {len(lams)}, so a method's bounds hold at once at delta = {delta:g}. "
                "They cover predict_gibbs. A PBGD's own certificate() need not pay for the list.",
            ),
            _row(
                "note",
                "price estimates KL(Q_w || Q_lam) in nats, "
                + ("and one chain gives no error bar." if np.isnan(error) else f"+/- {error:.2f} at most."),
            ),
            *(_row("not guaranteed", fault) for fault in dict.fromkeys(faults)),
        ]
    )
