"""The risk of particles: counted afresh in float64 from the predictor, or estimated from their energy."""

from collections.abc import Callable

import numpy as np

from gibbspost.data import Rows
from gibbspost.models.losses.ranking import class_shares
from gibbspost.models.scoring.ensemble import misranked_shares, summed_losses
from gibbspost.models.scoring.envelope import SETTLED_BLOCK, envelope_of, on_rows
from gibbspost.records.setup import Setup, Training

# The scores of a chain's particles on this many rows stay in cache.
_BLOCK_ROWS = 1024


def risk_reader(
    setup: Setup, rows: Rows
) -> Callable[[np.ndarray, np.random.Generator], tuple[np.ndarray, int]]:
    """A function from particles to (each one's mean loss on these examples, the number of clipped values)."""
    if setup.loss.kind.ranks:
        whole = setup.predictor.at(rows.X)
        draws = setup.predictor.draws
        by_class = class_shares(rows)
        return lambda z, rng: (misranked_shares(setup.loss, whole, draws(z.astype(float), rng), by_class), 0)
    X = rows.X
    y = rows.y
    shares = rows.shares
    examples = rows.examples
    size = SETTLED_BLOCK if setup.predictor.is_linear and setup.loss.kind.counts_errors else _BLOCK_ROWS
    blocks = [slice(start, start + size) for start in range(0, len(y), size)]
    views = [setup.predictor.at_coordinates(X[block]) for block in blocks]
    first = views[0](np.random.default_rng(0)).affine if views and setup.loss.kind.counts_errors else None

    def risks(z: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, int]:
        total = np.zeros(len(z))
        clipped = 0
        state = rng.bit_generator.state
        z = z.astype(np.float64)
        envelope = first and envelope_of(z, as_cone=not first[1].any())
        for block, view_with in zip(blocks, views, strict=True):
            rng.bit_generator.state = state  # Every block must see the same completion of a particle.
            view = view_with(rng)
            own_y = y[block]
            own_shares = shares[block]
            given = None if rows.weights is None else rows.weights[block]
            if envelope is not None and view.noise is None and view.affine is not None:
                signs = envelope.signs(*view.affine)
                total = total + own_shares @ (signs == 1 - 2.0 * own_y)
                if signs.all():
                    continue
                view = on_rows(view.affine, signs == 0)
                own_y = own_y[signs == 0]
                own_shares = own_shares[signs == 0]
            sums, count = summed_losses(setup.loss, view, z, own_y, own_shares, given)
            total = total + sums
            clipped += count
        return total / examples, clipped

    return risks


def risk_from_energy(
    setup: Setup, training: Training
) -> Callable[[np.ndarray, np.ndarray, np.random.Generator], np.ndarray] | None:
    """A function from particles and their energies to their certified risk, if the energy counts errors.

    It reads only the other rows. It keeps the sampler's rounding, so no certificate may use it.
    """
    if not (setup.predictor.is_linear and setup.loss.kind.counts_errors and training.weights is None):
        return None
    others = training.rows.take(~np.isin(np.arange(len(training.y)), training.certified))
    read = risk_reader(setup, others)
    count = others.examples
    m = setup.terms.m
    return lambda z, energy, rng: np.clip((energy - (count and count * read(z, rng)[0])) / m, 0, 1)
