"""Weighted draws as a predictor."""
