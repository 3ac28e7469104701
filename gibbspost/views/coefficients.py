"""The weights of one linear draw, or of a finite class's voters, as frames."""

import sys
from typing import Any

import numpy as np
import pandas as pd

from gibbspost.data import Schema
from gibbspost.records.posterior import Part
from gibbspost.views.summary import Summary

_ADVICE = 'Numbers are first filled and clipped, as attrs["features"] says.'


def coefficients_frame(part: Part) -> pd.DataFrame:
    _, setup, draw = part
    schema = setup.schema
    form = setup.predictor.linear_form({name: values[0, 0] for name, values in draw.members.items()})
    if form is None:
        raise ValueError(
            f"draw_coefficients needs scores that are linear in the columns, and those of {setup.model} are "
            "not. Use sample with model=Linear() or LearnedPrior(Linear())"
        )
    sources = _sources(schema)
    features = [sources[column] for column in form.columns.tolist()]
    slopes = form.slopes.copy()
    intercept = form.intercept.copy()
    for index, feature in enumerate(features):
        # The largest float stands for no limit, since JSON has no infinity.
        low, high = np.clip([form.low[index], form.high[index]], -sys.float_info.max, sys.float_info.max)
        if "level" in feature:  # A dummy has two values, so its clipping can go into the weights.
            absent, present = np.clip([0.0, 1.0], low, high)
            intercept += absent * slopes[index]
            slopes[index] *= present - absent
        else:
            feature.update(low=float(low), high=float(high))
    names = [schema.names[column] for column in form.columns.tolist()]
    constant = "intercept"
    while constant in names:
        constant = f"({constant})"
    scores = ["score"] if schema.classes is None else schema.classes.tolist()[-len(intercept) :]
    frame = Summary(np.vstack([slopes, intercept]), pd.Index([*names, constant], name="feature"), scores)
    frame.attrs["features"] = features
    if any(feature.get("high", np.inf) < sys.float_info.max for feature in features):
        frame.attrs["advice"] = _ADVICE
    return frame


def _sources(schema: Schema) -> list[dict[str, Any]]:
    """Where each encoded feature comes from. An array has no missing values, so nothing fills them."""
    if not schema.from_table:
        return [{"column": name, "fill": None} for name in schema.names]
    found: list[dict[str, Any]] = []
    for column in schema.columns:
        if column.kind == "text":
            found += [{"column": column.name, "level": level} for level in column.levels]
        elif column.features:
            found.append({"column": column.name, "fill": column.fill})
    return found


def voters_frame(weights: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame({"weight": weights.copy()}).rename_axis("voter")
