"""Ways to find a fit from which the chains may start. Each is a function from a `Pilot` to a `Fitted`."""
