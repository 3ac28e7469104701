"""Wrongly ranked pairs in linear time. Scores fall into bins, and only those that share one are compared."""

import numpy as np

from gibbspost._support.jit import compiled

# The bins span the range of about this many scores, widened by half on each side. The end bins are open.
_RANGE_SAMPLE_SIZE = 64
# Past this many comparisons a row, as with many ties, a sort is faster.
_MAX_COMPARISONS = 30


@compiled
def wrong_pairs(scores: np.ndarray, positive: np.ndarray, negative: np.ndarray) -> np.ndarray:
    """For each of n × rows finite `scores`, the weight of the pairs whose positive is no higher.

    It is NaN for scores that crowd the bins.
    """
    count = scores.shape[1]
    positives = np.flatnonzero(positive)
    negatives = np.flatnonzero(negative)
    totals = np.zeros(len(scores))
    # Each bin has a list of its negative rows: `head` is the first, and `after` leads from one to the next.
    head = np.empty(count, np.int32)
    after = np.empty(count, np.int32)
    above = np.empty(count + 1)
    for draw in range(len(scores)):
        own = scores[draw]
        some = own[:: max(count // _RANGE_SAMPLE_SIZE, 1)]
        least = np.float64(some.min())
        span = np.float64(some.max()) - some.min()
        start = least - span / 2
        scale = count / 2 / max(span, 1e-300)
        head[:] = -1
        above[:] = 0.0
        for row in negatives:
            place = int(max(0.0, min(count - 1.0, (own[row] - start) * scale)))
            after[row] = head[place]
            head[place] = row
            above[place] += negative[row]
        for place in range(count - 1, 0, -1):
            above[place] += above[place + 1]
        total = 0.0
        left = _MAX_COMPARISONS * count
        for row in positives:
            place = int(max(0.0, min(count - 1.0, (own[row] - start) * scale)))
            beaten_by = above[place + 1]
            other = head[place]
            while other >= 0:
                beaten_by += negative[other] * (own[other] >= own[row])
                other = after[other]
                left -= 1
            total += positive[row] * beaten_by
            if left < 0:
                total = np.nan
                break
        totals[draw] = total
    return totals
