"""The terms under which a certificate is issued: its faults, its assumptions, and the choices it pays for."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gibbspost._version import __version__
from gibbspost.certificates.certificate import IID_GROUPS, Caution, Certificate
from gibbspost.data import Prepared, Rows
from gibbspost.data.repeats import SeenRows, are_material, find_copies, remember
from gibbspost.models.base import Conditions

IID = "The rows are independent draws from the distribution that the predictor will meet."
PLAIN_RISK = "The rows' weights shaped the predictor. The certified risk is the plain one, without them."
NO_UNSEEN_CLASS = "That distribution has no class that these rows lack."
CHOSEN_BLIND = "The model, voters, widths and loss scales were chosen without looking at these rows."
NOTHING_UPSTREAM = (
    "No preprocessing upstream, such as scaling, imputation or feature selection, was fitted on these rows."
)
ONE_TRY = "This is not the best of several seeds, splits, runs or methods: the best of K needs delta / K."
LEAK = "Preprocessing was fitted on the certified rows (reserve=0), so the prior depends on them."


def independence(groups: np.ndarray | None) -> str:
    """The assumption that says what an example is."""
    return IID if groups is None else Caution(IID_GROUPS)


def _copies_fault(copies: np.ndarray, rows: str) -> str:
    return (
        f"{copies.sum():,} of the {len(copies):,} {rows} repeat another row exactly, which chance would "
        "hardly do, so the rows are not independent draws. None was dropped: remove the copies, which "
        "oversampling or a join may have made, or pass groups= that keep them together."
    )


@dataclass(frozen=True)
class Choice:
    """A pick from a list fixed beforehand: the pick's share of delta, and the shares of the others."""

    name: str
    share: float
    others: dict[str, float]

    @classmethod
    def among(cls, count: int, name: str, others: str) -> "Choice":
        """One of `count` equal candidates. `others` names the rest in the ledger, as in "temperatures"."""
        return cls(name, 1 / count, {f"{count - 1} other {others}": 1 - 1 / count} if count > 1 else {})


@dataclass(frozen=True)
class Terms:
    """Everything but the numbers. Every certificate is issued here, so `guaranteed` is set in one place.

    Attributes:
        m: The number of certified examples: rows, or groups.
        faults: The conditions that are known to fail. Any fault makes the number an estimate.
        assumptions: The conditions that cannot be checked.
        choices: What was picked by looking at the certified rows.
        provenance: JSON values for `to_dict`.
        seen: The training rows, for `holdout`. None in a result that was loaded without them.
        method: The theorem that the verb was given, which `method=None` means.
        prior_risks: The error rates that a learned prior's own rows expect: on each class, and then on all
            rows. Catoni's c follows the last (S10).
        shares_events: Whether the vote's bounds pay once for an event that they share.
        class_faults: (label, fault) for each class whose own rows fail a condition that all rows together
            meet.
    """

    m: int
    faults: tuple[str, ...] = ()
    assumptions: tuple[str, ...] = (IID, NO_UNSEEN_CLASS, CHOSEN_BLIND)
    choices: tuple[Choice, ...] = ()
    provenance: dict[str, Any] = field(default_factory=dict)
    seen: SeenRows | None = field(default=None, compare=False, repr=False)
    method: str = "seeger"
    prior_risks: tuple[float, ...] = ()
    shares_events: bool = True
    class_faults: tuple[tuple[Any, str], ...] = ()

    @classmethod
    def of_data(cls, data: Prepared, **provenance: Any) -> "Terms":
        classes = () if data.schema.classes is None else (NO_UNSEEN_CLASS,)
        weighted = () if data.weights is None else (Caution(PLAIN_RISK),)
        return cls(
            m=data.certified_examples,
            faults=(LEAK,) * data.split.leaks + data.faults,
            assumptions=(
                independence(data.groups),
                *classes,
                CHOSEN_BLIND,
                NOTHING_UPSTREAM,
                ONE_TRY,
                *weighted,
            ),
            provenance={
                "data_hash": data.fingerprint,
                "split_seed": data.split.seed,
                "split_key": data.split.key,
                **provenance,
            },
        ).knowing(data.rows, data.schema.classes)

    def knowing(self, rows: Rows, classes: np.ndarray | None) -> "Terms":
        """With the encoded training rows checked for copies, and remembered."""
        rows, copies = find_copies(rows, regression=classes is None)
        return replace(self.with_copies(copies, rows.y, classes), seen=remember(rows.X, copies))

    def with_copies(self, copies: np.ndarray, y: np.ndarray, classes: np.ndarray | None) -> "Terms":
        """`copies` marks the rows that repeat another, though chance would hardly make them.

        Each class is judged alone too, for the bounds that can rest on its rows alone.
        """
        if are_material(copies):
            return self.failing(_copies_fault(copies, "rows"))
        labels = [] if classes is None else classes.tolist()
        by_class = ((label, copies[y == code]) for code, label in enumerate(labels) if copies.any())
        faults = {
            label: _copies_fault(own, f"rows of class {label!r}")
            for label, own in by_class
            if are_material(own)
        }
        few = (
            f"A few rows repeat another exactly ({copies.sum():,} of {len(copies):,}), which chance would "
            "hardly do. The bound takes them for independent draws; if they are copies, remove them."
        )
        return (
            replace(self, class_faults=tuple(faults.items())).assuming(Caution(few)) if copies.any() else self
        )

    def resting_on(self, *labels: Any) -> "Terms":
        """For a bound on these classes, or with no label for one that weighs the classes unequally."""
        faults = (fault for label, fault in self.class_faults if not labels or label in labels)
        return replace(self, faults=(*self.faults, *faults), class_faults=())

    def under(self, found: Conditions) -> "Terms":
        """With a model's own conditions."""
        return replace(
            self,
            faults=self.faults + found.faults,
            assumptions=self.assumptions + found.assumptions,
            prior_risks=found.prior_risks or self.prior_risks,
        )

    def joined(self, other: "Terms") -> "Terms":
        """With the conditions of another part of the same mixture. No part's prior saw a certified row."""
        learned = [risks for risks in (self.prior_risks, other.prior_risks) if risks]
        return replace(
            self,
            faults=tuple(dict.fromkeys(self.faults + other.faults)),
            assumptions=tuple(dict.fromkeys(self.assumptions + other.assumptions)),
            class_faults=tuple(dict.fromkeys(self.class_faults + other.class_faults)),
            prior_risks=min(learned, key=lambda risks: risks[-1], default=()),
        )

    def with_faults_of(self, other: "Terms") -> "Terms":
        """With the faults that a later check found, unless it has its own."""
        return replace(
            self, faults=self.faults or other.faults, class_faults=self.class_faults or other.class_faults
        )

    def paying(self, choice: Choice) -> "Terms":
        return replace(self, choices=(*self.choices, choice))

    def without(self, choice: Choice) -> "Terms":
        """For a bound that does not use what `choice` picked."""
        return replace(self, choices=tuple(paid for paid in self.choices if paid != choice))

    def failing(self, fault: str) -> "Terms":
        return replace(self, faults=(*self.faults, fault))

    def assuming(self, *assumptions: str) -> "Terms":
        return replace(self, assumptions=(*self.assumptions, *assumptions))

    @property
    def penalty(self) -> float:
        return math.fsum(math.log(1 / choice.share) for choice in self.choices)

    def share(self, delta: float) -> float:
        """What is left of `delta` for the theorem once the choices are paid for."""
        return delta * math.prod(choice.share for choice in self.choices)

    def issue(
        self, *, bound: float, of: str, risk: float, kl: float, delta: float, method: str, **details: Any
    ) -> Certificate:
        """The certificate for a `bound` that was computed at `share(delta)`, or with `penalty` added."""
        return Certificate(
            bound=float(bound),
            of=of,
            risk=float(risk),
            kl=float(kl),
            penalty=self.penalty,
            m=int(self.m),
            delta=delta,
            method=method,
            guaranteed=not self.faults,
            assumptions=(*self.faults, *self.assumptions),
            ledger=self._ledger(delta, method),
            _details={**details, **self.provenance, "version": self.provenance.get("version", __version__)},
        )

    def _ledger(self, delta: float, method: str) -> dict[str, float]:
        left = delta
        others = dict[str, float]()
        for choice in self.choices:
            for name, share in choice.others.items():
                others[name] = others.get(name, 0.0) + left * share
            left *= choice.share
        picks = "".join(f"; {choice.name}" for choice in self.choices)
        return _within({f"this bound ({method}{picks})": left, **others}, delta)


def _within(shares: Mapping[str, float], delta: float) -> dict[str, float]:
    """The shares, less the rounding error that could lift their sum above `delta`."""
    trim = 1 - 4 * (len(shares) - 1) * np.finfo(float).eps
    if math.fsum(shares.values()) * trim > delta:
        raise AssertionError(f"the ledger {dict(shares)} spends more than delta = {delta}")
    return {name: float(share * trim) for name, share in shares.items()}
