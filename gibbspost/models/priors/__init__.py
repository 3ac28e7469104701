"""Priors whose mean is learned on rows that are set aside for it."""
