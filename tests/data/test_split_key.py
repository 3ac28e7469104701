"""The split follows the data's values, and the reserve does not bend the answer."""

import numpy as np
import pandas as pd
import pytest

import gibbspost as gp
from gibbspost.api.problem import read_for
from gibbspost.data import prepare, read

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 2))
TABLE = pd.DataFrame(X, columns=["a", "b"]).assign(
    town=np.resize(["Ayr", "Ely", "Rye"], 300), y=np.where(X[:, 0] > 0, "yes", "No")
)


def order(data, split_seed=0, **options):
    return prepare(read(data, **options), split_seed=split_seed).split.order.tolist()


def test_notation_and_names_do_not_change_the_split(tmp_path):
    TABLE.to_csv(tmp_path / "rows.csv", sep=";", decimal=",", index=False)
    shouted = TABLE.assign(town=TABLE["town"].str.upper(), y=TABLE["y"].str.swapcase())
    for data in (tmp_path / "rows.csv", shouted, TABLE.rename(columns={"a": "z"}), TABLE.iloc[:, ::-1]):
        assert order(data, target="y") == order(TABLE, target="y")
    assert order((X, X[:, 0] > 0)) == order(TABLE, target="y", drop="town")


def test_any_value_and_the_seed_change_it():
    edits = (TABLE.assign(b=np.nextafter(X[:, 1], 9)), TABLE.assign(y=np.roll(TABLE["y"], 1)), TABLE[::-1])
    orders = [order(data, target="y") for data in (TABLE, *edits)] + [order(TABLE, 1, target="y")]
    assert len(set(map(tuple, orders))) == 5


def test_a_reserve_with_one_value_of_the_target_grows():
    claims = np.where(RNG.random(300) < 0.96, 0, np.exp(8 + RNG.normal(size=300)))
    splits = [prepare(read((X, claims), task="regression"), split_seed=seed).split for seed in range(20)]
    assert all(np.ptp(claims[split.fit_rows]) > 0 and not split.leaks for split in splits)
    assert {18, 36} <= {len(split.fit_rows) for split in splits}


def test_rows_of_weight_zero_set_no_scale_and_the_reserve_grows_past_them():
    weights = 1.0 * (RNG.random(300) < 0.2)
    for seed in range(10):
        split = prepare(read((X, X[:, 0] > 0), sample_weight=weights), split_seed=seed).split
        assert weights[split.fit_rows].all() and len(split.fit_rows) >= 9
        assert not set(split.fit_rows) & set(split.certified_rows)


@pytest.mark.parametrize(("limits", "rows"), [(None, 300), ((0, 4), 18)])
def test_with_no_certificate_the_encoding_is_fitted_on_all_rows(limits, rows):
    dataset = read_for(gp.Loss("squared", value_range=limits), TABLE.drop(columns="y"), "a", ())
    assert len(prepare(dataset).split.fit_rows) == rows
    assert len(prepare(dataset, reserve=25).split.fit_rows) == 25


@pytest.mark.parametrize("limits", [None, (0, 8)])
def test_a_row_of_weight_zero_needs_no_finite_loss(limits):
    import jax.numpy as jnp

    y = np.exp(0.5 + RNG.normal(size=40))
    y[:5] = -1
    loss = gp.Loss(lambda score, y: 0.5 * (jnp.log(y) - score) ** 2, task="regression", value_range=limits)
    model = gp.Linear(standardize=False)
    post = gp.sample((None, y), 1.0, model=model, loss=loss, sample_weight=1.0 * (y > 0))
    assert post.diagnostics.ok
    assert post.draws["w"].mean() == pytest.approx(np.log(y[5:]).sum() / 36, abs=0.02)
    if limits:  # The certified risk is the plain one, so those rows cost the most that a row can.
        assert post.certificate().risk == pytest.approx((5 * 8 + 35 * post.risk) / 40, rel=1e-6)


def test_calibrate_sees_every_level():
    arm = np.repeat(list("ABCDEFGH"), 10)
    table = pd.DataFrame({"arm": arm, "y": 3.0 * (arm > "B") + RNG.normal(size=80)})
    loss = gp.Loss("squared", value_range=(0, 100))
    post = gp.calibrate(
        table, target="y", loss=loss, model=gp.Linear(drop_first=True), bootstraps=8, draws=50
    )
    assert list(post.summary().index[:7]) == [f"w[arm={level}]" for level in "bcdefgh"]
    assert not post.certificate().guaranteed
