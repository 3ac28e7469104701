"""The search for the lam whose credible intervals cover, and the bootstrap samples on which it is judged."""
