"""The model families: each file has a spec that users name, and the predictor that it fits."""
