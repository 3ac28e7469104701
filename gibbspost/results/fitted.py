"""What one of our own results or estimators knows of its training rows, for `holdout` and for baselines."""

import warnings
from typing import Any, NamedTuple

from gibbspost.certificates.terms import Terms
from gibbspost.data import Schema

SEEN = "The {} was fitted on these very rows, or on some of them."
UNKNOWN = (
    "The {} was loaded without its training data, so it cannot tell whether these rows trained it. Pass "
    "gibbspost.load(path, data=...). To vouch for the rows yourself, pass lambda X: result.predict(X)."
)


class FittedByUs(NamedTuple):
    """`steps` are those of a pipeline that come before it."""

    terms: Terms
    schema: Schema
    steps: Any

    @property
    def had_groups(self) -> bool:
        return self.schema.groups is not None and self.schema.groups is not False

    def faults_on(self, X: Any, fingerprint: str, role: str = "classifier") -> tuple[str, ...]:
        if self.terms.provenance.get("data_hash") == fingerprint:
            return (SEEN.format(role),)
        if self.terms.seen is None:
            return (UNKNOWN.format(role),)
        rows = self.steps.transform(X) if len(self.steps) else X
        with warnings.catch_warnings(action="ignore"):  # `predict` gives them.
            return (SEEN.format(role),) * self.terms.seen.include_some_of(self.schema.encode(rows))


def fitted_by_us(classifier: Any) -> FittedByUs | None:
    """Each of ours has a method `__gibbspost_training__`, which gives its terms and its schema."""
    classifier = getattr(classifier, "__self__", classifier)  # A method stands for its object.
    classifier = getattr(classifier, "best_estimator_", classifier)
    steps: Any = classifier[:-1] if hasattr(classifier, "named_steps") else []
    classifier = classifier[-1] if hasattr(classifier, "named_steps") else classifier
    if not hasattr(classifier, "__gibbspost_training__"):
        return None
    terms, schema = classifier.__gibbspost_training__()
    return FittedByUs(terms, schema, steps)
