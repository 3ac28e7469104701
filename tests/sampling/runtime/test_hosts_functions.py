"""Hosts whose functions share a name but compute different things are refused."""

import numpy as np
import pytest

import gibbspost as gp
from gibbspost.api.problem import make_problem, split_for
from gibbspost.data import read
from gibbspost.sampling.kernels.traced.start_checks import probe
from gibbspost.sampling.options import Run
from gibbspost.sampling.pilot.driver import make_plan
from gibbspost.sampling.pilot.search import Goal
from gibbspost.sampling.runtime import hosts
from gibbspost.sampling.seeds import Seed
from tests.exact import noisy_halfplane


def target_with(scale):
    loss = gp.Loss(lambda s, y: scale * (s - y) ** 2, task="binary")
    model = gp.Linear()
    return make_problem(model, loss, split_for(model, read(noisy_halfplane()), None, 0), 0).target


def test_another_closure_on_another_host_is_refused(monkeypatch):
    ours = target_with(1.0)
    theirs = {"values": probe(target_with(1.1))}
    monkeypatch.setattr(hosts, "count", lambda: 2)
    monkeypatch.setattr(hosts, "gather", lambda arrays: [arrays, theirs])
    hosts.require_close(theirs["values"])
    with pytest.raises(ValueError, match="hosts hold different"):
        make_plan(ours, Goal(1.0), Run(Seed(0), sampler="slice"))


def test_hosts_exchange_their_arrays_and_no_others(monkeypatch):
    monkeypatch.setattr(hosts, "count", lambda: 2)
    monkeypatch.setattr(hosts, "_all_gather", lambda values: np.stack([values, values]))
    assert hosts.gather({"log_z": np.array([-1.5])}) == [{"log_z": -1.5}] * 2
