"""`verify` accepts what a run made, and refuses other data and any edited number that it claims to check."""

import dataclasses
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import gibbspost as gp
from gibbspost.records import assembly, setup
from tests.editing import edited
from tests.fixtures import make_released_files as released

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame({"a": RNG.normal(size=120), "b": RNG.normal(size=120), "w": RNG.uniform(0.5, 2, 120)})
TABLE["patient"] = RNG.integers(60, size=120)
TABLE["y"] = np.where(TABLE.a + RNG.normal(size=120) > 0, "ill", "well")
X = TABLE[["a", "b"]].to_numpy()
Y = TABLE.y.to_numpy()
RUN = {"chains": 2, "particles": 8, "progress": False}
DRAWS = {"draws": 3, **RUN}
COLUMNS = {"target": "y", "groups": "patient", "sample_weight": "w"}
VALUES = {"groups": TABLE.patient, "sample_weight": TABLE.w}
COSTS = gp.Loss.costs([[1, 6], [2, 1]])


def cuts(column):
    return gp.Voters([lambda X, at=at: np.where(X[:, column] > at, "ill", "well") for at in (-0.5, 0, 0.5)])


CASES = {
    "table": (lambda: gp.sample(TABLE, 0.5, **COLUMNS, **DRAWS), TABLE),
    "learned": (lambda: gp.sample((X, Y), 0.5, model=gp.LearnedPrior(gp.Kernel()), **DRAWS), (X, Y)),
    "certified": (lambda: gp.certify(TABLE, method="catoni", **COLUMNS, **DRAWS), TABLE),
    "ranking": (lambda: gp.sample((X, Y), 0.0, loss="auc", sampler="slice", **VALUES, **DRAWS), (X, Y)),
    "sum": (lambda: gp.sweep((X, Y), [0.1, 0.5], model=cuts(0), **VALUES).posterior(draws=2), (X, Y)),
    "mixture": (lambda: gp.select((X, Y), [gp.Linear(), cuts(0)], lam=0.5, **VALUES, **DRAWS), (X, Y)),
    "mixed sums": (lambda: gp.select((X, Y), [cuts(0), cuts(1)], lam=0.1, loss=COSTS, **DRAWS), (X, Y)),
    "sweep": (lambda: gp.sweep(TABLE, [0.1, 0.5], **COLUMNS, **RUN), TABLE),
    "summed sweep": (lambda: gp.sweep((X, Y), [0.1, 0.5], model=cuts(0)), (X, Y)),
}
MADE = {}


def made(name):
    if name not in MADE:
        MADE[name] = CASES[name][0]()
    return MADE[name], CASES[name][1]


@pytest.mark.parametrize("name", CASES)
def test_a_result_is_verified_to_its_own_certificate(name):
    result, data = made(name)
    found = gp.verify(result, data)
    stated = result.certificate()
    assert found.bound == pytest.approx(stated.bound, rel=1e-12)
    assert (found.m, found.ledger, found.guaranteed) == (stated.m, stated.ledger, True)
    assert ("log Zhat is taken from the file" in str(found)) == ("sum" not in name)


@pytest.mark.parametrize("name", [name for name in released.RESULTS if name != "calibrated"])
def test_a_file_of_the_first_format_is_verified_and_has_no_draw(name):
    result = gp.load(released.FOLDER / f"{name}.nc", **released.FUNCTIONS.get(name, {}))
    data = {
        "stumps": (released.TABLE, released.WORDS),
        "regression": (released.X, 10 + released.SIGNAL),
        "three_classes": (
            released.X,
            np.array(["low", "mid", "top"])[np.digitize(released.SIGNAL, [-0.6, 0.6])],
        ),
    }.get(name, (released.X, released.Y))
    assert gp.verify(result, data).bound == pytest.approx(result.certificate().bound, rel=1e-9)
    if name in ("stumps", "voters_selection"):
        label = result.classes[0]
        for ask in ({"of": "draw"}, {"given": label}, {"loss": COSTS}):
            with pytest.raises(ValueError, match="did not record"):
                result.certificate(**ask)
        with pytest.raises(ValueError, match="did not record"):
            result.predict_draw(data[0])


def edits(value, path=""):
    """(where, a copy of `value` with one number changed), for every number and an entry of every array."""
    if isinstance(value, bool | str) or value is None:
        return
    if isinstance(value, int | np.integer):
        yield path, value + 1
    elif isinstance(value, float):
        yield from [(path, value - 1e-3)] * bool(np.isfinite(value))
    elif isinstance(value, np.ndarray) and value.dtype.kind in "fi":
        for index in np.flatnonzero(np.isfinite(value))[:12]:
            changed = value.copy()
            changed.flat[index] -= 1e-3 if value.dtype.kind == "f" else 1
            yield path, changed
    elif isinstance(value, tuple):
        for index, item in enumerate(value):
            yield from ((at, (*value[:index], new, *value[index + 1 :])) for at, new in edits(item, path))
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from ((at, value | {key: new}) for at, new in edits(item, f"{path}.{key}"))
    elif dataclasses.is_dataclass(value):
        for name in (field.name for field in dataclasses.fields(value) if field.name not in TAKEN):
            for at, new in edits(getattr(value, name), f"{path}.{name}"):
                yield at, dataclasses.replace(value, **{name: new})


# The prior and the draws, what the user may choose afresh, and what no certificate reads.
TAKEN = {"predictor", "schema", "loss", "draws", "prior_risks", "delta", "baseline", "quantiles", "seen"}
UNREAD = re.compile(r"\.sampling\.(?!statistics\.risk|exact_weights)|\.provenance\.seed|\.nans")


@pytest.mark.parametrize("name", ["table", "certified", "ranking", "sum", "mixed sums"])
def test_every_edited_number_is_caught(name):
    result, data = made(name)
    tried = set()
    missed = set()
    for path, record in edits(result._record):
        if not UNREAD.search(path):
            tried.add(path)
            try:
                gp.verify(type(result)(record), data)
            except ValueError as error:
                assert "not verified" in str(error) or "groups" in str(error), path
            else:
                missed.add(path)
    assert not missed
    assert len(tried) > 12


def test_an_edited_file_is_caught_with_its_checksum_redone(tmp_path):
    post, table = made("table")
    evidence = dataclasses.replace(post._record.evidence, risk=0.01)
    edited(post, evidence=evidence).save(tmp_path / "edited.nc")
    assert gp.load(tmp_path / "edited.nc").certificate().bound < post.certificate().bound
    with pytest.raises(
        ValueError, match=r"certified rows: risk is stated as 0\.01, and recomputed as 0\.\d+$"
    ):
        gp.verify(tmp_path / "edited.nc", table)


def test_other_draws_and_an_unpaid_model_are_caught():
    post, table = made("table")
    with pytest.raises(ValueError, match="a draw's energy"):
        gp.verify(edited(post, draws={"w": -post.draws["w"]}), table)
    mixture, data = made("mixture")
    first, second = mixture._record.posteriors
    unpaid = dataclasses.replace(first.setup, terms=mixture._record.global_terms)
    with pytest.raises(ValueError, match="model 0: ledger"):
        gp.verify(edited(mixture, posteriors=(dataclasses.replace(first, setup=unpaid), second)), data)


def test_an_energy_may_differ_only_by_a_row_that_is_nearly_tied():
    plain = gp.Linear(standardize=False, intercept=False)
    rows = np.array([[1.0, 1.0], [1.0, 0.0], [-1.0, 0.5]] * 4)
    labels = np.array([1, 1, 0] * 4)
    post = gp.sample((rows, labels), 0.0, model=plain, chains=1, draws=1, particles=8, progress=False)._record

    def stating_no_error(lead):
        training = setup.Training(rows, labels, np.arange(12))
        draws = {"w": np.array([[[1.0, lead - 1]]])}
        zeros = np.zeros((1, 1))
        sampling = dataclasses.replace(post.sampling, statistics={"risk": zeros})
        return gp.Posterior(
            assembly.of_draws(post.setup, training, 0.0, draws, zeros, zeros[0], sampling, None, 0)
        )

    assert gp.verify(stating_no_error(-1e-7), (rows, labels)).risk == pytest.approx(1 / 3)
    with pytest.raises(ValueError, match="a draw's energy"):
        gp.verify(stating_no_error(-1e-3), (rows, labels))


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (TABLE[1:], "119 rows, and the result was made from 120"),
        (TABLE[::-1], "order of the rows"),
        (TABLE.assign(a=TABLE.a + 1e-12), "A value"),
        (TABLE.assign(w=1.0), "A value"),
        (TABLE.assign(patient=np.arange(120)), "A value"),
    ],
)
def test_other_data_is_refused(other, cause):
    with pytest.raises(ValueError, match=f"hash.*{cause}"):
        gp.verify(made("table")[0], other)


def test_only_a_result_is_taken():
    with pytest.raises(ValueError, match=r"verify takes a Posterior.*got Certificate"):
        gp.verify(made("table")[0].certificate(), TABLE)


def test_a_second_process_verifies_a_table_without_jax(tmp_path):
    gp.sample((X, Y), 0.5, **DRAWS).save(tmp_path / "model.nc")
    TABLE[["a", "b", "y"]].to_csv(tmp_path / "table.csv", index=False)
    code = (
        "import sys; from gibbspost.cli import main; "
        "sys.exit(main(['verify', 'model.nc', 'table.csv', '--target', 'y']) or 9 * ('jax' in sys.modules))"
    )
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    assert "log Zhat is taken from the file" in done.stdout
