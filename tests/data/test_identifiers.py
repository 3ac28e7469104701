"""Columns that name rows are left out, and those that tie rows together end the guarantee."""

import numpy as np
import pandas as pd
import pytest

import gibbspost as gp
from gibbspost.data import prepare, read

M = 300
RNG = np.random.default_rng(0)
TABLE = pd.DataFrame({"x": RNG.normal(size=M), "y": np.sort(RNG.integers(2, size=M))})
PATIENTS = np.arange(M) // 5
VOTERS = gp.Voters([lambda X: X[:, 0] > 0, lambda X: X[:, 0] < 0])


def features(table, **options):
    return prepare(read(table, target="y", **options)).schema.names


def certificate(table, **options):
    return gp.sample(table, 1.0, target="y", model=VOTERS, **options).certificate()


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("Unnamed: 0", np.arange(M)),
        ("index", np.arange(M) % 150),
        ("n", np.arange(M)),
        ("sample", RNG.permutation(M) + 5001),
        ("kept", np.sort(RNG.choice(3 * M, M, replace=False))),
        ("patientId", np.arange(M) ** 2),
        ("Order No.", np.arange(M) * 1009.0),
        ("uuid", [f"{value:x}" for value in RNG.integers(2**60, size=M)]),
    ],
)
def test_a_column_that_names_the_rows_is_left_out_and_changes_nothing(name, values):
    with_it, plain = (prepare(read(table, target="y")) for table in (TABLE.assign(**{name: values}), TABLE))
    assert with_it.schema.names == ("x",)
    assert "Left out" in with_it.schema.notes[0] and name in with_it.schema.notes[0]
    np.testing.assert_array_equal(with_it.split.order, plain.split.order)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("patient_age", RNG.integers(18, 90, M)),
        ("number_of_shares", RNG.integers(10**7, size=M)),
        ("income", np.sort(RNG.integers(10**6, size=M))),
        ("body_mass_index", RNG.normal(25, 4, M)),
        ("index", RNG.integers(6, size=M)),
        ("group", np.arange(M) % 3),
        ("region_id", np.arange(M) % 6),
        ("customer", np.resize(["new", "returning", "lapsed"], M)),
        ("state", [f"{a}{b}" for a in "ABCDE" for b in "FGHIJKLMNO"] * 6),
        ("site", pd.Categorical(np.arange(M) % 20)),
    ],
)
def test_an_ordinary_column_raises_no_alarm(name, values):
    dataset = read(TABLE.assign(**{name: values}), target="y")
    assert not dataset.identifiers and not dataset.faults


@pytest.mark.parametrize("drop", [False, True])
@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("patient", PATIENTS),
        ("patient", pd.Categorical(PATIENTS)),
        ("subject_id", np.arange(M) // 60 * 7),
        ("ID_cliente", np.minimum(np.arange(M), M - 4)),
        ("code", [f"P{i // 4:04}" for i in range(M)]),
        ("Unnamed: 0", np.arange(M) % 200),
    ],
)
def test_a_repeated_identifier_withholds_the_guarantee_until_the_user_decides(name, values, drop, tmp_path):
    table = TABLE.assign(**{name: values})
    table.to_csv(tmp_path / "rows.csv", index=False)
    options = {"drop": [name] * drop}
    for data in (table, tmp_path / "rows.csv"):
        found = certificate(data, **options)
        assert not found.guaranteed and f"groups={name!r}" in found.assumptions[0]
        assert not gp.holdout(lambda X: X["x"] > 0, data, target="y", **options).guaranteed
    assert certificate(table, groups=False, **options).guaranteed
    assert certificate(table, groups=name, **options).guaranteed
    assert gp.holdout(lambda X: X["x"] > 0, table, target="y", groups=False, **options).guaranteed


def test_an_identifier_in_the_index_counts_too():
    assert not certificate(TABLE.assign(patient_id=PATIENTS).set_index("patient_id")).guaranteed


def test_a_column_that_names_the_groups_is_left_out():
    assert features(TABLE.assign(patient_id=PATIENTS * 13), groups=PATIENTS) == ("x",)


def test_learners_and_every_row_of_compare_follow():
    table = TABLE.assign(patient_id=PATIENTS)
    X = table.drop(columns="y")
    assert not gp.PBGD().fit(X, table["y"]).certificate().guaranteed
    assert gp.PBGD().fit(X, table["y"], groups=False).certificate().guaranteed
    run = {"target": "y", "drop": "patient_id", "lam": 0.1, "chains": 2, "draws": 4, "particles": 8}
    assert not gp.compare(table, **run).to_frame()["guaranteed"].any()
    assert gp.compare(table, groups=False, **run).to_frame()["guaranteed"].all()


def test_a_counter_that_cannot_be_left_out_withholds_the_guarantee():
    X = np.column_stack([TABLE["x"], np.arange(M)])
    assert "Column 1 of X numbers the rows" in read((X, TABLE["y"])).faults[0]
    assert not read((X, TABLE["y"]), groups=False).faults
    trend = read(TABLE.assign(t=np.arange(M)), target="y", task="regression")
    assert not trend.identifiers and "'t' numbers the rows" in trend.faults[0]
    assert not read(TABLE.assign(year=np.arange(M) + 1700), target="y", task="regression").faults


def test_positions_in_linear_count_the_columns_that_are_left_out():
    table = TABLE.assign(z=RNG.normal(size=M)).reset_index()
    model = gp.Linear(columns=[1])
    assert model.feature_map(model.prepared(read(table, target="y"), None, 0)).names == ("x", "intercept")
