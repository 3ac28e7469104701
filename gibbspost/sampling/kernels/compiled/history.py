"""What a compiled loop writes."""

from typing import NamedTuple

import numpy as np


class History(NamedTuple):
    """chains × draws × .... `steps` counts the work since the last draw, in the sampler's own unit.

    `hamiltonian` is that of the flight which ended at the draw. It stays NaN where a move has no momentum.
    """

    z: np.ndarray
    energy: np.ndarray
    acceptance: np.ndarray
    steps: np.ndarray
    hamiltonian: np.ndarray


def blank_history(chains: int, draws: int, dim: int) -> History:
    shape = (chains, draws)
    steps = np.zeros(shape, np.int64)
    hamiltonian = np.full(shape, np.nan)
    return History(np.zeros((*shape, dim)), np.zeros(shape), np.zeros(shape), steps, hamiltonian)
