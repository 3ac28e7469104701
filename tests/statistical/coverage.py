"""Each path's bounds beside the true risks, over many data sets."""

from collections import defaultdict

import numpy as np

from tests.statistical.coverage_paths import Claims, Path, Trial

# Each is (m, the chance that a label is flipped, whether the rows are sorted by label).
SETTINGS = {"sorted": (32, 0.1, True), "coin flips": (32, 0.5, False), "10 rows": (10, 0.1, False)}


def _claims(path: Path, trial: Trial) -> Claims:
    try:
        yield from path(trial)
    except ValueError as error:  # A class with no certified rows is refused, so nothing is claimed of it.
        if "no certified rows" not in str(error):
            raise


def gaps(path: Path, setting: str, sets: int, delta: float) -> dict[str, np.ndarray]:
    """For each of the path's certificates, the bound less the true risk on each data set."""
    found = defaultdict(list)
    for seed in range(sets):
        trial = Trial(*SETTINGS[setting], seed, delta)
        if len(set(trial.data[1])) == 1:  # Such data is refused, so nothing is claimed.
            continue
        for name, certificate, risk in _claims(path, trial):
            # The source is finite, so its independent draws can look like copies. Those sets count too.
            if not certificate.guaranteed and "repeat another row" not in certificate.assumptions[0]:
                raise RuntimeError(f"{name} is not guaranteed: {certificate.assumptions[0]}")
            found[name].append(certificate.bound - risk)
    return {name: np.array(values) for name, values in found.items()}
