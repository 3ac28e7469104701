"""Timed calls, made through the public interface alone, so that any version of gibbspost can run them.

As a script it reads one job a line, as JSON, and answers each with a line. Its arguments are its cores.
"""

import json
import os
import sys
import time
import warnings
from functools import lru_cache
from pathlib import Path

if __name__ == "__main__" and sys.argv[1:]:  # Libraries count their cores when they are imported.
    os.sched_setaffinity(0, map(int, sys.argv[1:]))

import numpy as np
import pandas as pd
from scipy import sparse

import gibbspost as gp


@lru_cache(1)
def load(source: str) -> tuple[np.ndarray, np.ndarray]:
    """A table whose labels are in `label`, or its first rows as "PATH#ROWS"; "digits"; or made-up rows.

    "overlap:ROWS" has 20 Gaussian columns, labelled by a hyperplane after noise of half the score's spread.
    "classes:ROWS" has three, and is labelled by the largest of five such noisy scores. "one-hot:ROWS" is
    a sparse matrix of ten factors with 50 levels each, labelled as "overlap" is.
    """
    kind, _, rows = source.partition(":")
    if kind == "digits":
        from sklearn.datasets import load_digits

        return load_digits(return_X_y=True)
    if kind not in ("classes", "one-hot", "overlap"):
        path, _, rows = source.partition("#")
        table = pd.read_csv(path, nrows=int(rows) if rows else None)
        return table.drop(columns="label").to_numpy(float), table["label"].to_numpy()
    rng = np.random.default_rng(0)
    if kind == "one-hot":
        places = rng.integers(50, size=(int(rows), 10)) + 50 * np.arange(10)
        X = sparse.csr_array((np.ones(places.size), places.ravel(), 10 * np.arange(len(places) + 1)))
        return X, X @ rng.standard_normal(500) / np.sqrt(10) + 0.5 * rng.standard_normal(len(places)) > 0
    if kind == "classes":
        X = rng.standard_normal((int(rows), 3))
        scores = X @ rng.standard_normal((3, 5)) / np.sqrt(3)
        return X, (scores + 0.5 * rng.standard_normal(scores.shape)).argmax(axis=1)
    w = rng.standard_normal(20)
    X = rng.standard_normal((int(rows), 20))
    return X, X @ w / np.linalg.norm(w) + 0.5 * rng.standard_normal(len(X)) > 0


def warm_up(source: str, model: str) -> None:
    """The least work that compiles what a run on these data needs."""
    gp.sample(load(source), 1e-7, model=getattr(gp, model)(), chains=2, draws=4, moves=0, progress=False)


def sample(source: str, model: str, *, diagnose: bool = True, **options) -> dict:
    data = load(source)
    clock = time.perf_counter()
    cpu = time.process_time()
    post = gp.sample(data, model=getattr(gp, model)(), progress=False, **options)
    found = {"lam": post.lam, "chain_log_z": post.chain_log_z.tolist(), "bound": post.certificate().bound}
    return found | (_checks(post) if diagnose else {}) | _costs(clock, cpu)


def sweep(source: str, model: str, **options) -> dict:
    data = load(source)
    clock = time.perf_counter()
    cpu = time.process_time()
    path = gp.sweep(data, model=getattr(gp, model)(), progress=False, **options)
    return {"bound": path.certificate().bound} | _checks(path) | _costs(clock, cpu)


def _checks(result) -> dict:
    found = result.diagnostics
    return {"rhat": found.rhat, "ess": found.ess, "ok": found.ok, "problems": found.problems}


def _costs(clock: float, cpu: float) -> dict:
    """The memory is the peak of the whole process so far."""
    kilobytes = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
    return {
        "seconds": time.perf_counter() - clock,
        "cpu": time.process_time() - cpu,
        "gb": kilobytes * 1.024e-6,
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for line in sys.stdin:
        name, arguments, keywords = json.loads(line)
        job = {"warm_up": warm_up, "sample": sample, "sweep": sweep}[name]
        print(json.dumps(job(*arguments, **keywords)), flush=True)
