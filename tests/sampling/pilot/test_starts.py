"""Where a plan spends its moves."""

import pytest

from gibbspost.sampling.pilot import starts
from gibbspost.sampling.pilot.moving import Rung


@pytest.mark.parametrize(
    ("times", "moves"),
    [
        ([1, 1, 6, 5, 1, 1, 1], [2, 2, 6, 6, 2, 2, 2]),
        ([1, 1, 3, 4, 5, 6, 7], [2] * 7),
        ([1] * 7, [2] * 7),
    ],
    ids=["slow in the middle", "slow to the end", "quick"],
)
def test_only_a_slow_stretch_that_ends_gets_more_moves(times, moves):
    rungs = [Rung(lam, None, None, moves=2, time=time) for lam, time in enumerate(times)]
    assert [starts._moves(rung, rungs[i + 1 :], fine=False) for i, rung in enumerate(rungs)] == moves
