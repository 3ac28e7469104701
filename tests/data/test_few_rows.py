import numpy as np
import pandas as pd
import pytest

from gibbspost.data import prepare, read

FRAME = pd.DataFrame({"a": [1.5, 2.0, 3.0], "b": [4, 5, 6], "y": [0.1, 0.2, 0.4]})


@pytest.mark.parametrize("m", [1, 2, 3])
def test_a_model_that_fits_nothing_takes_a_few_rows_of_an_array_or_a_frame(m):
    X = FRAME[["a", "b"]].to_numpy()[:m]
    y = FRAME.y[:m]
    for rows in (read((X, y), task="regression"), read(FRAME[:m], target="y", task="regression")):
        data = prepare(rows, fits=False)
        assert data.X.tolist() == X.tolist()
        assert len(data.split.certified_rows) == m and not data.split.leaks
        with pytest.raises(ValueError, match=f"Too few rows: the data has {m}"):
            prepare(rows, fits=True)
    assert data.schema.encode(FRAME[["y", "b", "a"]]).tolist() == FRAME[["a", "b"]].to_numpy().tolist()


def test_a_short_frame_must_hold_numbers():
    with pytest.raises(ValueError, match=r"'b' has text or NaN in row 1 .* under 4 rows"):
        prepare(read(FRAME.assign(b=[1, np.nan, 2]), target="y", task="regression"), fits=False)
