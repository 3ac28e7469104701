"""Time MinCq beside the same quadratic program in cvxopt, in one run.

    python -m benchmarks.learners.mincq_speed [--rows 1000] [--voters 500] [--repeats 7]

Both times run from the raw rows to the weights. Ours also covers checking the input and the certificate's
statistics.
"""

import argparse
import statistics
import time

import cvxopt
import numpy as np
from sklearn.datasets import make_classification

import gibbspost as gp

MU = 0.02
PER_FEATURE = 10


def stumps(X: np.ndarray) -> np.ndarray:
    steps = np.arange(1, PER_FEATURE + 1) / (PER_FEATURE + 1)
    thresholds = X.min(axis=0)[:, None] + steps * np.ptp(X, axis=0)[:, None]
    return np.where(X[:, :, None] > thresholds, 1.0, -1.0).reshape(len(X), -1)


def with_gibbspost(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    return gp.MinCq(mu=MU, model=gp.Stumps(PER_FEATURE), reserve=0).fit(X, y).coef_


def with_cvxopt(X: np.ndarray, y: np.ndarray, *, sparse: bool) -> np.ndarray:
    """The unknown is n w, and the objective is over mu², so that cvxopt's default tolerances suffice."""
    votes = stumps(X)
    m, n = votes.shape
    box = cvxopt.matrix(np.vstack([np.eye(n), -np.eye(n)]))
    result = cvxopt.solvers.qp(
        cvxopt.matrix(votes.T @ votes / (m * (n * MU) ** 2)),
        cvxopt.matrix(np.zeros(n)),
        cvxopt.sparse(box) if sparse else box,
        cvxopt.matrix(np.ones(2 * n)),
        cvxopt.matrix((y @ votes)[None] / (m * n * MU)),
        cvxopt.matrix(1.0),
        options={"show_progress": False},
    )
    if result["status"] != "optimal":
        raise RuntimeError(f"cvxopt ended with the status {result['status']!r}")
    return np.ravel(result["x"]) / n


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rows", type=int, default=1000)
    parser.add_argument(
        "--voters", type=int, default=500, help=f"rounded down to a multiple of {PER_FEATURE}"
    )
    parser.add_argument("--repeats", type=int, default=7)
    options = parser.parse_args()
    X, y = make_classification(options.rows, options.voters // PER_FEATURE, random_state=0)
    y = 2 * y - 1

    solvers = {
        "gibbspost": lambda: with_gibbspost(X, y),
        "cvxopt, dense box": lambda: with_cvxopt(X, y, sparse=False),
        "cvxopt, sparse box": lambda: with_cvxopt(X, y, sparse=True),
    }
    weights = {name: solve() for name, solve in solvers.items()}
    times = {name: [] for name in solvers}
    for _ in range(options.repeats):
        for name, solve in solvers.items():
            start = time.perf_counter()
            solve()
            times[name].append(time.perf_counter() - start)

    print(f"{options.rows} rows, {len(weights['gibbspost'])} voters, median of {options.repeats}")
    print(f"{'':<20}{'seconds':>9}{'÷ ours':>9}{'mean margin':>13}{'empirical C-bound':>19}")
    for name, w in weights.items():
        seconds = statistics.median(times[name])
        margins = y * (stumps(X) @ w)
        ratio = seconds / statistics.median(times["gibbspost"])
        c_bound = 1 - margins.mean() ** 2 / np.mean(margins**2)
        print(f"{name:<20}{seconds:>9.3f}{ratio:>9.1f}{margins.mean():>13.6f}{c_bound:>19.6f}")


if __name__ == "__main__":
    main()
