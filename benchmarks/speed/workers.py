"""A Python in a process of its own that runs `jobs.py`, and the problems that it is given."""

import json
import os
import select
import statistics
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

# A short call is repeated with other seeds until it has taken this many seconds in all.
PATIENCE = 3.0


class Problem(NamedTuple):
    """`source` is what `jobs.load` takes, and `model` the name of a model with default settings."""

    name: str
    source: str
    model: str = "Linear"

    def __str__(self) -> str:
        return f"{self.name}, {self.model}"


def environment() -> dict[str, str]:
    """Without JAX's persistent cache, and with no path that could put one version in front of another."""
    return {k: v for k, v in os.environ.items() if k != "PYTHONPATH" and not ("JAX_" in k and "CACHE" in k)}


class Worker:
    def __init__(self, python: str, cores: Sequence[int] = ()) -> None:
        command = [python, str(Path(__file__).with_name("jobs.py")), *map(str, cores)]
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=environment())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_) -> None:
        self._process.kill()
        self._process.communicate()

    def call(self, job: str, problem: Problem, *, limit: float | None = None, **options) -> dict:
        """A call that passes `limit` seconds is `stopped`, and the worker is then of no more use."""
        print(
            json.dumps([job, [problem.source, problem.model], options]), file=self._process.stdin, flush=True
        )
        if not select.select([self._process.stdout], [], [], limit)[0]:
            return {"seconds": limit, "stopped": True}
        if not (answer := self._process.stdout.readline()):
            raise RuntimeError(f"{job} failed on {problem}")
        return json.loads(answer)

    def warm(self, job: str, problem: Problem, **options) -> dict:
        """One call after compilation. Of a short one, the median time and ESS over several seeds."""
        self.call("warm_up", problem)
        runs = [self.call(job, problem, **options)]
        while sum(run["seconds"] for run in runs) < PATIENCE and "stopped" not in runs[0]:
            runs.append(self.call(job, problem, seed=len(runs), **options))
        if len(runs) == 1:
            return runs[0]
        medians = {key: statistics.median(run[key] for run in runs[1:]) for key in ("seconds", "cpu", "ess")}
        return runs[0] | medians | {"ok": all(run["ok"] for run in runs)}
