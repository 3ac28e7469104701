"""The theorems that bound a vote, a learner's or a sampled one, and the paid choice among them."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from gibbspost import bounds
from gibbspost._support.checks import check_delta, check_option
from gibbspost.certificates.certificate import Certificate
from gibbspost.certificates.evidence import Evidence
from gibbspost.certificates.moments import Moments
from gibbspost.certificates.terms import Choice, Terms

VOTE_METHODS = ("factor_two", "tandem", "c_bound")
_ADVISED_CHAINS = (8, 16, 32, 64, 128)
_MAX_RATIO_TO_ADVISE = 0.97  # A bound that falls by less than 3% does not repay twice the chains.


@dataclass(frozen=True)
class VoteBound:
    """A theorem with everything filled in but delta. The next four fields let an auditor recompute it.

    `events` names what it divides its delta among, in equal parts. Theorems that name the same event pay for
    it once. One that names none has an event of its own.
    """

    at: Callable[[float], float]
    risk: float
    kl: float
    m: int
    inputs: dict[str, float | str]
    events: tuple[str, ...] = ()


# A learner's pickle holds its theorems, so the next three functions keep their names and arguments.
def _factor_two(risk: float, kl: float, m: int, delta: float) -> float:
    return bounds.vote_factor_two(bounds.seeger(risk, kl, m, delta))


def _c_bound(joint_error: float, disagreement: float, kl: float, m: int, delta: float) -> float:
    # Pairs that are scored on different rows can show moments that no single vote has.
    risk = joint_error + disagreement / 2
    if disagreement > 2 * risk * (1 - risk) + 1e-12:
        return 1.0
    return bounds.c_bound_joint(joint_error, disagreement, kl, m, delta)


def _margin_loss(value: float, kl: float, m: int, loss: str, scale: float, delta: float) -> float:
    return min(bounds.margin_loss(value, kl, m, delta, loss=loss, scale=scale), 1.0)


def standard_bounds(moments: Moments, kl: float) -> dict[str, VoteBound]:
    """The three bounds that hold for any posterior."""
    risk = moments.risk
    m = moments.m
    pair_m = moments.pair_m
    joint = moments.joint_error
    disagreement = moments.disagreement
    pairs: dict[str, float | str] = {"joint_error": joint, "disagreement": disagreement}
    return {
        "factor_two": VoteBound(partial(_factor_two, risk, kl, m), risk, kl, m, {}),
        "tandem": VoteBound(partial(bounds.tandem, joint, kl, pair_m), risk, kl, pair_m, pairs),
        "c_bound": VoteBound(partial(_c_bound, joint, disagreement, kl, pair_m), risk, kl, pair_m, pairs),
    }


def kl_free_bound(moments: Moments) -> VoteBound:
    """For a quasi-uniform posterior over fixed voters only."""
    first = moments.first
    second = max(moments.second, first * first)
    at = partial(bounds.kl_free, first, second, moments.m)
    return VoteBound(at, moments.risk, 0.0, moments.m, {"mu1": first, "mu2": second})


def margin_loss_bound(moments: Moments, kl: float, value: float, loss: str, scale: float) -> VoteBound:
    """From `value`, the mean margin loss on `moments.pair_m` rows a term."""
    at = partial(_margin_loss, value, kl, moments.pair_m, loss, scale)
    return VoteBound(
        at, moments.risk, kl, moments.pair_m, {"empirical_loss": value, "loss": loss, "scale": scale}
    )


def _bounds_of_runs(
    evidence: Evidence, runs: int, m: int, gibbs_bound: Callable[[float], float], binary: bool, shared: bool
) -> dict[str, VoteBound]:
    """The bounds for `runs` independent chains, or for an exact sum if that is 0."""
    risk = min(max(evidence.risk, 0.0), 1.0)
    kl = evidence.kl
    joint = evidence.joint_error
    disagreement = evidence.disagreement
    theorems: dict[str, Callable[[float], float]] = {
        "factor_two": lambda share: bounds.vote_factor_two(gibbs_bound(share))
    }
    if runs == 0:
        theorems["tandem"] = partial(bounds.tandem, joint, kl, m)
        theorems["c_bound"] = partial(bounds.c_bound_moments, risk, disagreement, kl, m)
    elif runs > 1:
        theorems["tandem"] = partial(bounds.tandem_runs, risk, joint, kl, runs, m)
        # The advice on chains tries larger `runs`, and many chains cannot disagree as much as a few can.
        possible = min(disagreement, 2 * risk * (1 - risk) / (1 - 1 / runs))
        theorems["c_bound"] = partial(bounds.c_bound_runs, risk, possible, kl, runs, m)
    # The other two rest on Seeger's bound on the risk, so a factor 2 on another theorem shares nothing.
    events = {
        "factor_two": ("risk",),
        "tandem": ("risk", "joint error") if runs else ("joint error",),
        "c_bound": ("risk", "disagreement"),
    }
    return {
        name: VoteBound(at, risk, kl, m, {}, events[name] if shared else ())
        for name, at in theorems.items()
        if binary or name != "c_bound"
    }


def vote_certificate(
    terms: Terms, theorems: Mapping[str, VoteBound], method: str | None, delta: float, **details: Any
) -> Certificate:
    """The bound that `method` names, or else the least of them all with the choice paid for."""
    if method is not None:
        theorems = {method: theorems[check_option("method for this learner's vote", method, theorems)]}
        terms = terms.assuming("The theorem was chosen without looking at these rows.")
    delta = check_delta(delta)
    events = {name: own.events or (name,) for name, own in theorems.items()}
    first_user = {event: name for name in reversed(events) for event in events[name]}
    parts = {name: len(own) / len(first_user) for name, own in events.items()}
    values = {name: float(theorem.at(terms.share(delta) * parts[name])) for name, theorem in theorems.items()}
    best = min(values, key=values.__getitem__)
    unused = Counter(name for event, name in first_user.items() if event not in events[best])
    if others := {f"vote bound: {name}": unused[name] / len(first_user) for name in values if name in unused}:
        terms = terms.paying(Choice("the best vote bound", parts[best], others))
    used = theorems[best]
    details = {**used.inputs, "candidates": values, **details}
    return replace(terms, m=used.m).issue(
        bound=values[best], of="vote", risk=used.risk, kl=used.kl, delta=delta, method=best, **details
    )


def certify_vote_of_runs(
    evidence: Evidence,
    terms: Terms,
    delta: float,
    gibbs_bound: Callable[[float], float],
    *,
    binary: bool,
    seeger: bool,
    theorem: str | None = None,
) -> Certificate:
    """The best bound on a run's vote. Which ones compete depends on the task and the number of chains alone.

    `gibbs_bound` gives the bound on the Gibbs risk at a share of delta, and `seeger` says that it is
    Seeger's. A named `theorem` is the only candidate.
    """
    if theorem == "c_bound" and not binary:
        raise ValueError('the C-bound is for two classes; use method="tandem" or "factor_two"')
    if theorem not in (None, "factor_two") and evidence.runs == 1:
        raise ValueError(
            f"method={theorem!r} needs pairs of independent chains, which only a Posterior of two chains or "
            'more records; use method="factor_two"'
        )

    def best(runs: int, terms: Terms) -> Certificate:
        theorems = _bounds_of_runs(
            evidence, runs, terms.m, gibbs_bound, binary, seeger and terms.shares_events
        )
        pairs = {"joint_error": evidence.joint_error, "disagreement": evidence.disagreement}
        return vote_certificate(terms, theorems, theorem, delta, chains=runs, **(pairs if runs != 1 else {}))

    if evidence.runs > 1:
        goal = _MAX_RATIO_TO_ADVISE * best(evidence.runs, terms).bound
        advice = f"more chains, up to {_ADVISED_CHAINS[-1]}, would not tighten it here"
        for runs in _ADVISED_CHAINS:
            if runs > evidence.runs and (forecast := best(runs, terms).bound) < goal:
                advice = f"chains={runs} would bring it to about {forecast:.3f}"
                break
        terms = terms.assuming(f"The vote's bound uses {evidence.runs} independent chains; {advice}.")
    elif evidence.runs == 1:
        terms = terms.assuming(
            "Only the factor 2 applies here; tighter vote bounds need a Posterior of 16 chains or more."
        )
    return best(evidence.runs, terms)
