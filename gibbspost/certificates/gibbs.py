"""The global bounds on a Gibbs risk, and the one function that turns a run's evidence into a certificate."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from gibbspost import bounds
from gibbspost._support.checks import check_delta, check_number, check_option
from gibbspost.certificates.certificate import Certificate
from gibbspost.certificates.evidence import Evidence, checked, value_range
from gibbspost.certificates.terms import Choice, Terms
from gibbspost.certificates.vote import VOTE_METHODS, VoteBound, certify_vote_of_runs, vote_certificate
from gibbspost.models.losses.costs import stakes_of
from gibbspost.models.losses.loss import Loss

GIBBS_METHODS = ("seeger", "mcallester", "catoni")
GIVEN_C = "Catoni's c was chosen without looking at these rows."
LEARNED_C = "Catoni's c comes from the prior's own rows, which are not certified, so it costs nothing."
# Above this, c gains under 0.3% where there are no errors, and multiplies each error by more.
_MAX_C = 6.0
_USUAL_KL = 1.0  # In nats, under a learned prior. The bound is flat near the best c, so a rough guess serves.


def catoni_grid(m: int) -> np.ndarray:
    """The values of Catoni's c that a search pays for: steps of 1.5 from about 1/sqrt(m) to 6."""
    return _MAX_C / 1.5 ** np.arange(math.ceil(math.log(_MAX_C * math.sqrt(m), 1.5)))[::-1]


def learned_c(prior_risk: float, m: int, delta: float) -> float:
    """The c at which Catoni's bound would be least if `m` examples showed the risk that a prior expects."""
    bound = bounds.kl_upper(prior_risk, (_USUAL_KL - math.log(delta)) / m)
    ratio = bound * (1 - prior_risk), prior_risk * (1 - bound)
    return math.log(ratio[0] / max(ratio[1], ratio[0] * math.exp(-_MAX_C)))


def in_unit_range(risk: float, value_range: tuple[float, float]) -> float:
    """The risk of the loss scaled to [0, 1]."""
    low, high = value_range
    return min(max((risk - low) / (high - low), 0.0), 1.0)


def in_loss_units(bound: float, value_range: tuple[float, float]) -> float:
    """A bound on the loss scaled to [0, 1], as a bound on the loss itself, rounded up."""
    low, high = value_range
    return bound if (low, high) == (0, 1) else min(math.nextafter(low + (high - low) * bound, math.inf), high)


def _values_of_c(terms: Terms, delta: float, c: float | None) -> tuple[list[float], Terms]:
    """(the values that may be tried, the terms that allow it)."""
    if c is not None:
        return [check_number("c", c, positive=True)], terms.assuming(GIVEN_C)
    if terms.prior_risks:
        return [learned_c(terms.prior_risks[-1], terms.m, terms.share(delta))], terms.assuming(LEARNED_C)
    grid = catoni_grid(terms.m).tolist()
    return grid, terms.paying(Choice.among(len(grid), "c from a grid", "values of c"))


def gibbs_certificate(
    terms: Terms,
    risk: float,
    kl: float,
    delta: float,
    *,
    method: str | None = None,
    c: float | None = None,
    value_range: tuple[float, float] = (0.0, 1.0),
    of: str = "gibbs",
) -> Certificate:
    """A global bound on a Gibbs risk, from its empirical value on the certified rows and its KL or Khat."""
    delta = check_delta(delta)
    method = terms.method if method is None else check_option("method", method, GIBBS_METHODS)
    if c is not None and method != "catoni":
        raise ValueError(f'c belongs to method="catoni", not to {method!r}')
    low, high = value_range
    unit_risk = in_unit_range(risk, value_range)
    kl = max(kl, 0.0)
    details: dict[str, Any] = {} if (low, high) == (0, 1) else {"value_range": [low, high]}
    if method == "catoni":
        grid, terms = _values_of_c(terms, delta, c)
        bound, details["c"] = min(
            (bounds.catoni(unit_risk, kl + terms.penalty, terms.m, delta, value), value) for value in grid
        )
    else:
        formula = bounds.seeger if method == "seeger" else bounds.mcallester
        bound = formula(unit_risk, kl + terms.penalty, terms.m, delta)
    bound = in_loss_units(bound, value_range)
    return terms.issue(bound=bound, of=of, risk=risk, kl=kl, delta=delta, method=method, **details)


def certify_evidence(
    evidence: Evidence,
    terms: Terms,
    loss: Loss,
    delta: float,
    *,
    method: str | None,
    c: float | None,
    of: str,
) -> Certificate:
    check_option("of", of, ("gibbs", "draw", "vote"))
    theorem = None
    if method in VOTE_METHODS:
        if of != "vote":
            raise ValueError(f'method={method!r} bounds the majority vote, so it needs of="vote"')
        if c is not None:
            raise ValueError(f'c belongs to method="catoni", not to {method!r}')
        theorem = method
        method = None
    elif of == "vote" and method is not None:
        check_option("method", method, GIBBS_METHODS + VOTE_METHODS)
    limits = value_range(loss, evidence.nans)
    kl, terms = checked(evidence, terms, loss)
    if not loss.kind.is_error_rate:  # An error rate says little of the c that suits another loss.
        terms = replace(terms, prior_risks=())
    evidence = replace(evidence, kl=kl)

    def gibbs(terms: Terms, delta: float) -> Certificate:
        return gibbs_certificate(
            terms, evidence.risk, kl, delta, method=method, c=c, value_range=limits, of=of
        )

    certificate = gibbs(terms, delta)
    if of != "vote":
        return certificate
    if not loss.kind.is_error_rate and loss.kind.costs is None:
        raise ValueError(
            f'of="vote" exists only for the zero_one and probit losses and costs, not for {loss}'
        )
    unpaid = replace(terms, choices=())
    terms = terms if c is None else terms.assuming(GIVEN_C)
    binary = loss.task == "binary"
    if loss.kind.costs is not None:
        if theorem not in (None, "factor_two"):
            raise ValueError(f'method={theorem!r} bounds an error rate; for costs use method="factor_two"')
        doubled = _cost_of_vote(loss, lambda share: gibbs(unpaid, share).bound)
        only = {"factor_two": VoteBound(doubled, evidence.risk, kl, terms.m, {})}
        return vote_certificate(terms, only, None, delta, value_range=list(limits))
    return certify_vote_of_runs(
        evidence,
        terms,
        delta,
        lambda share: gibbs(unpaid, share).bound,
        binary=binary,
        seeger=certificate.method == "seeger",
        theorem=theorem,
    )


def _cost_of_vote(loss: Loss, gibbs_bound: Callable[[float], float]) -> Callable[[float], float]:
    """Half of the draws or more pay what the vote pays, so its excess over the least cost at most doubles."""
    low, high = value_range(loss)
    if loss.task != "binary" and stakes_of(loss.kind.costs or ()) is None:
        raise ValueError(
            "a vote among three classes or more can be won by a minority of the draws, so its cost has no "
            'bound where a class\'s errors differ in cost. Use of="draw" with predict_draw'
        )
    return lambda share: min(math.nextafter(2 * gibbs_bound(share) - low, math.inf), high)
