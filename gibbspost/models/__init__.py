"""Priors, feature maps and losses, turned into a sampling target and a predictor made of plain arrays."""
