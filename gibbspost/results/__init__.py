"""What the verbs return: posteriors, sweeps, certificates, diagnostics, plots and their storage."""
