"""`--given`: the bounds on one class."""

from fractions import Fraction
from typing import Any


def class_named(text: str, classes: Any) -> Any:
    """The label that `text` spells, such as the number 1 for "1" or "1.0"."""
    from gibbspost._support.messages import listing

    if classes is None:
        raise ValueError("--given names a class, and this result is a regression")
    for spell in (str, lambda label: str(label).lower(), _exact_value):
        found = [label for label in classes.tolist() if spell(label) == spell(text)]
        if len(found) == 1:
            return found[0]
    raise ValueError(f"--given takes one of the classes, {listing(classes)}; got {text!r}")


def _exact_value(label: Any) -> Any:
    """A number without the rounding of a float, or else the label itself."""
    try:
        return Fraction(label if isinstance(label, bool) else str(label))
    except (ValueError, ZeroDivisionError):
        return label
