"""The means of learned priors. Each is fitted, tuned and judged on the prior's own rows alone."""
