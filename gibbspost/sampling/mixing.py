"""R-hat and effective sample sizes, as Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021) define them.

They agree with ArviZ's, but take all quantities in one pass: a fast run would otherwise spend most of its
time here. Traces are quantities × chains × draws.
"""

import math
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache

import numpy as np
from scipy import special

from gibbspost._support.limits import core_count

# Few enough that the working arrays stay in cache.
_VALUES_PER_PART = 1 << 16


def halves(traces: np.ndarray) -> np.ndarray:
    """Each chain as two, so that a drift shows as disagreement."""
    half = traces.shape[2] // 2
    return np.concatenate([traces[:, :, :half], traces[:, :, -half:]], axis=1)


def rhat(traces: np.ndarray) -> np.ndarray:
    means = traces.mean(axis=2)
    within = traces.var(axis=2, ddof=1).mean(axis=1)
    return np.sqrt(means.var(axis=1, ddof=1) / within + 1 - 1 / traces.shape[2])


def autocorrelation_time(traces: np.ndarray) -> np.ndarray:
    """Draws for each effective one, by Geyer's initial monotone sequence. It is 1 for a constant trace."""
    chains, draws = traces.shape[1:]
    means = traces.mean(axis=2)
    size = 1 << math.ceil(math.log2(2 * draws))
    spectra = np.fft.rfft(traces - means[:, :, None], size)
    power = (spectra.real**2 + spectra.imag**2).sum(axis=1)
    covariances = np.fft.irfft(power, size)[:, :draws].astype(np.float64) / (chains * draws)
    within = covariances[:, :1] * draws / (draws - 1)
    total = covariances[:, :1] + (means.var(axis=1, ddof=1, keepdims=True) if chains > 1 else 0)
    correlations = 1 - (within - covariances) / np.where(total > 0, total, 1)
    correlations[:, 0] = 1
    last = max((draws - 3) // 2, 0)
    pairs = correlations[:, 0 : 2 * last + 1 : 2] + correlations[:, 1 : 2 * last + 2 : 2]
    kept = np.logical_and.accumulate(pairs[:, :last] > 0, axis=1)
    rows = np.arange(len(traces))
    stop = kept.sum(axis=1)
    rest = correlations[rows, 2 * stop]
    time = 2 * (np.minimum.accumulate(pairs[:, :last], axis=1) * kept).sum(axis=1) - 1
    time += np.where((rest > 0) | (pairs[rows, stop] >= 0), rest, 0)
    return np.where(total[:, 0] == 0, 1.0, np.maximum(time, 1 / math.log10(chains * draws)))


@lru_cache(maxsize=4)
def _normal_scores(count: int) -> np.ndarray:
    """Blom's, for the ranks 1, 1.5, ..., `count`."""
    return special.ndtri((np.arange(2, 2 * count + 1) / 2 - 3 / 8) / (count + 1 / 4)).astype(np.float32)


def rank_normalized(traces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(each value's normal score, with ties sharing their mean rank; each quantity's sorted values)."""
    flat = traces.reshape(len(traces), -1)
    count = flat.shape[1]
    order = (np.argsort(flat, axis=1) + count * np.arange(len(flat))[:, None]).ravel()
    ordered = flat.ravel()[order].reshape(flat.shape)
    scores = np.tile(_normal_scores(count)[::2], (len(flat), 1))
    new = np.ones(flat.shape, bool)
    np.not_equal(ordered[:, 1:], ordered[:, :-1], out=new[:, 1:])
    if (tied := np.flatnonzero(~new.all(axis=1))).size:
        firsts = np.flatnonzero(new[tied])
        lengths = np.diff(firsts, append=len(tied) * count)
        shared = _normal_scores(count)[2 * (firsts % count) + lengths - 1]
        scores[tied] = np.repeat(shared, lengths).reshape(-1, count)
    placed = np.empty(flat.size, np.float32)
    placed[order] = scores.ravel()
    return placed.reshape(traces.shape), ordered


def rank_statistics(traces: np.ndarray) -> np.ndarray:
    """3 × quantities: the rank-normalised R-hat, the bulk ESS and the tail ESS."""
    step = max(_VALUES_PER_PART // traces[0].size, 1)
    parts = [traces[start : start + step] for start in range(0, len(traces), step)]
    with ThreadPoolExecutor(core_count()) as pool:
        return np.hstack(list(pool.map(_rank_statistics, parts)))


@np.errstate(all="ignore")
def _rank_statistics(traces: np.ndarray) -> np.ndarray:
    split = halves(traces)
    scores, ordered = rank_normalized(split)
    count = ordered.shape[1]
    median = (ordered[:, count // 2] + ordered[:, (count - 1) // 2]) / 2
    folded, _ = rank_normalized(np.abs(split - median[:, None, None]))
    ends = ordered[:, [int(0.05 * (count - 1)), int(0.95 * (count - 1))]].T
    tails = [autocorrelation_time((split <= end[:, None, None]).astype(np.float32)) for end in ends]
    bulk = autocorrelation_time(scores)
    return np.stack([np.fmax(rhat(scores), rhat(folded)), count / bulk, count / np.maximum(*tails)])
