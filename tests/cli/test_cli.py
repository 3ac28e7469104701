"""The commands, from a file to a certificate and back to predictions."""

import csv
import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gibbspost as gp
from gibbspost import cli
from gibbspost.cli.output import as_csv

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(RNG.standard_normal((48, 2)).round(3), columns=["cost/$ in $k", "größe"])
TABLE["label"] = np.where(TABLE.iloc[:, 0] + 0.3 * RNG.standard_normal(48) > 0, "=1+1", "no")
TABLE["a,b"] = TABLE["note"] = TABLE["site"] = 1
DROP = ["a,b", "note", "site"]
DATA = ["data.csv", "--target", "label", "--drop", "a,b", "note,site"]
SMALL = ["--chains", "2", "--particles", "32"]
OPTIONS = {"target": "label", "drop": DROP, "chains": 2, "particles": 32, "progress": False}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("data.csv", index=False, sep=";", decimal=",")
    TABLE[:10].to_csv("test.csv", index=False)
    TABLE[["größe", "cost/$ in $k"]][:10].to_csv("new.csv", index=False)


@pytest.fixture
def command(capsys):
    def run(*argv, status=0):
        returned = cli.main(argv)
        printed = capsys.readouterr()
        assert returned == status, printed.err
        return printed

    return run


@pytest.fixture(scope="module")
def post():
    return gp.sample(TABLE, 1.0, draws=50, seed=3, **OPTIONS)


def strict(text):
    return json.loads(text, parse_constant=lambda name: pytest.fail(f"{name} is not JSON"))


def test_sample_gives_the_librarys_result_at_the_given_delta(command, post):
    options = ["--lam", "1", "--draws", "50", "--seed", "3", "--delta", "0.01", "--test", "test.csv", *SMALL]
    printed = command("sample", *DATA, *options, "--json", "--out", "post.nc", "--plot", "post.svg")
    record = strict(printed.out)
    assert record["certificate"]["bound"] == post.certificate(0.01).bound
    assert record["vote_certificate"]["bound"] == post.certificate(0.01, of="vote").bound
    assert record["certificate"] == gp.load("post.nc").certificate().to_dict()
    assert record["test"] == dict(post.evaluate("test.csv"))
    assert record["diagnostics"]["ok"] is False
    assert "sampling done" in printed.err
    assert "<svg" in Path("post.svg").read_text()

    printed = command("sample", *DATA, *options, "--quiet", "--checkpoint", "run.ckpt")
    assert printed.out.startswith(repr(gp.load("post.nc")))
    assert f"{record['test']['gibbs_risk']:.4f}" in printed.out.split("Test risks")[1]
    assert printed.err == ""
    assert "other data or options" in command("sample", *DATA, "--checkpoint", "run.ckpt", status=2).err


def test_sweep_prints_its_path_and_predicts_from_its_best_lam(command):
    options = ["--lam", "0.1,0.3", "1", "--quiet", *SMALL]
    record = strict(
        command("sweep", *DATA, *options, "--json", "--out", "sweep.nc", "--plot", "sweep.PNG").out
    )
    assert record["path"]["lam"] == [0.1, 0.3, 1]
    assert record["path"]["test_risk"] == [None] * 3
    assert record["certificate"]["bound"] == min(record["path"]["bound"])
    assert Path("sweep.PNG").read_bytes().startswith(b"\x89PNG")
    lines = command("sweep", *DATA, *options, "--test", "test.csv").out.splitlines()
    assert "test_risk" in lines[-4]
    assert 0 <= float(lines[-1].split()[-1]) - record["path"]["bound"][-1] < 1e-4
    printed = command("predict", "sweep.nc", "new.csv", "--json", "--training-data", "data.csv")
    swept = gp.load("sweep.nc", data="data.csv")
    assert strict(printed.out)["prediction"] == swept.posterior().predict("new.csv").tolist()
    assert "--training-data" in command("predict", "sweep.nc", "new.csv", status=2).err
    assert "Certificate" in printed.err


def test_compare_writes_its_table(command):
    options = ["--lam", "1", "--draws", "50", "--delta", "0.1", "--test", "test.csv", *SMALL]
    methods = strict(command("compare", *DATA, *options, "--json", "--out", "t.csv", "--plot", "t.pdf").out)[
        "methods"
    ]
    table = pd.read_csv("t.csv", index_col="method")
    assert table["bound"].to_dict() == pytest.approx(
        {name: row["certificate"]["bound"] for name, row in methods.items()}
    )
    assert {row["certificate"]["delta"] for row in methods.values()} == {0.1}
    assert table.loc[["gibbs", "pbgd1"], "test_gibbs_risk"].between(0, 1).all()
    assert Path("t.pdf").read_bytes().startswith(b"%PDF")


def test_certify_saves_what_it_certified(command):
    options = ["--draws", "50", "--delta", "0.1", "--test", "test.csv", *SMALL]
    record = strict(command("certify", *DATA, *options, "--json", "--out", "best.nc").out)
    assert record["certificate"] == gp.load("best.nc").certificate().to_dict()
    assert record["certificate"]["delta"] == 0.1
    assert record["certificate"]["guaranteed"]
    assert record["certificate"]["penalty"] > 0


@pytest.mark.parametrize(
    ("name", "model"), [("kernel", gp.Kernel("rbf")), ("stumps", gp.Stumps()), ("mlp", gp.MLP(16))]
)
def test_model_and_reserve_reach_the_verb(command, post, monkeypatch, name, model):
    seen = {}
    monkeypatch.setattr(gp, "sample", lambda data, lam, **o: seen.update(o, lam=lam) or post)
    command("sample", *DATA, "--model", name, "--reserve", "12")
    assert seen == {"lam": "auto", "model": model, "reserve": 12, "progress": True}


def test_predict_matches_columns_by_name_and_writes_no_formula(command, post):
    post.save("post.nc")
    printed = command("predict", "post.nc", "new.csv").out
    table = pd.read_csv(io.StringIO(printed))
    assert list(table) == ["prediction", "probability_=1+1", "probability_no"]
    assert table["prediction"].tolist() == [
        {"no": "no", "=1+1": "'=1+1"}[c] for c in post.predict(TABLE[:10])
    ]
    np.testing.assert_allclose(table.iloc[:, 1:], post.predict_proba(TABLE[:10]).round(12), rtol=1e-12)
    assert command("predict", "post.nc", "new.csv", "--out", "out.csv").out == ""
    assert Path("out.csv").read_text(encoding="utf-8") == printed
    many = pd.concat([TABLE] * 40)  # Enough rows for some draw to differ from the vote.
    many.to_csv("many.csv", index=False)
    drawn = strict(command("predict", "post.nc", "many.csv", "--gibbs", "--seed", "5", "--json").out)
    assert drawn == {"prediction": post.predict_gibbs(many, seed=5).tolist()}
    assert drawn["prediction"] != post.predict(many).tolist()


def test_text_cannot_become_a_formula_and_numbers_stay_numbers():
    cells = {"=A1": "'=A1", "+A1": "'+A1", "-1+2": "'-1+2", " @SUM(A1)": "' @SUM(A1)", "a;=A1": "a;'=A1"}
    cells |= {
        "\tx": "'\tx",
        "a\r=A1": "a\r'=A1",
        -1: "-1",
        -0.5: "-0.5",
        "-1": "-1",
        "+": "+",
        'a,"b"': 'a,"b"',
    }
    written = csv.reader(io.StringIO(as_csv({"=name": list(cells)}), newline=""))
    assert list(written) == [["'=name"], *([cell] for cell in cells.values())]


@pytest.mark.parametrize(
    ("argv", "message"),
    [
        ([], "required: COMMAND"),
        (["sample", "data.csv"], "with --target. The columns are"),
        (["sample", "absent.csv", "--target", "label"], "no such file"),
        (["sample", "data.csv", "--target", "lable"], "no column 'lable'"),
        (["sample", *DATA, "--lam", "hot"], "a number or auto"),
        (["sample", *DATA, "--lam", "-1"], "lam"),
        (["sample", *DATA, "--delta", "2"], "delta"),
        (["sample", *DATA, "--draws", "0"], "draws"),
        (["sample", *DATA, "--model", "forest"], "invalid choice"),
        (["sample", *DATA, "--test", "new.csv"], "no column 'label'"),
        (["certify", *DATA, "--test", "absent.csv"], "no such file"),
        (["certify", *DATA, "--lam", "1"], "unrecognized"),
        (["sample", *DATA, "--out", "no/such.nc"], "cannot write"),
        (["sample", *DATA, "--out", "."], "folder"),
        (["sample", *DATA, "--out", "./data.csv"], "overwrite the input"),
        (["sample", *DATA, "--out", "link.csv"], "overwrite the input"),
        (["sample", *DATA, "--checkpoint", "data.csv"], "overwrite the input"),
        (["compare", *DATA, "--test", "test.csv", "--out", "test.csv"], "overwrite --test"),
        (["sweep", *DATA, "--out", "a.png", "--plot", "a.png"], "overwrite --out"),
        (["sweep", *DATA, "--plot", "figure.txt"], ".png, .pdf or .svg"),
        (["predict", "data.csv", "new.csv"], "not a result saved by gibbspost"),
        (["predict", "post.nc", "short.csv"], "no column 'größe'"),
        (["predict", "post.nc", "new.csv", "--out", "post.nc"], "overwrite the input"),
        (["predict", "post.nc", "new.csv", "--seed", "1"], "only with --gibbs"),
        (["predict", "voters.nc", "new.csv"], "load(path, model="),
    ],
)
def test_bad_input_gives_one_line_before_any_run(command, post, monkeypatch, argv, message):
    if "predict" in argv:
        post.save("post.nc")
        gp.sample(TABLE, 1.0, model=gp.Voters([lambda X: np.sign(X[:, 0])]), **OPTIONS).save("voters.nc")
    TABLE.drop(columns="größe").to_csv("short.csv", index=False)
    Path("link.csv").symlink_to("data.csv")
    before = {file: file.read_bytes() for file in Path().iterdir()}
    monkeypatch.setattr(
        "gibbspost.sampling.pilot.climb.Climber.climb", lambda *_: pytest.fail("the run began")
    )
    printed = command(*argv, status=2)
    assert printed.out == ""
    [line] = printed.err.splitlines()
    assert line.startswith("gibbspost: error: ")
    assert message in line
    assert {file: file.read_bytes() for file in Path().iterdir()} == before


def test_a_warning_is_one_line_that_names_the_option(command):
    TABLE.assign(remark=[f"row {i}x" for i in range(48)]).to_csv("data.csv", index=False)
    printed = command("sample", *DATA, "--lam", "1", "--draws", "50", "--test", "data.csv", "--quiet", *SMALL)
    [line] = printed.err.splitlines()
    assert line.startswith("gibbspost: warning: ")
    assert "--drop 'remark'" in line


def test_the_certificate_is_printed_even_if_it_cannot_be_saved(command, monkeypatch):
    def full(*_, **__):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("gibbspost.storage.netcdf.save", full)
    printed = command("sample", *DATA, "--lam", "1", "--draws", "50", *SMALL, "--out", "post.nc", status=2)
    assert "Certificates" in printed.out
    assert printed.err.endswith("No space left on device\n")


@pytest.mark.parametrize(("argv", "status"), [(["--help"], 0), (["sample", "--help"], 0), (["sample"], 2)])
def test_help_and_usage_errors_import_nothing_heavy(argv, status):
    command = [sys.executable, "-X", "importtime", "-m", "gibbspost", *argv]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == status
    assert "argparse" in imported
    assert not imported & {"jax", "numpy", "pandas"}
    assert ("usage: gibbspost" in done.stdout) == (status == 0)


def test_a_saved_draw_is_bounded_on_one_class_predicts_and_is_verified(command):
    TABLE.assign(site=np.arange(48) // 2).to_csv("visits.csv", index=False)
    fitting = ["visits.csv", "--target", "label", "--drop", "a,b", "note", "--groups", "site", *SMALL]
    options = [
        "--lam",
        "1",
        "--draws",
        "5",
        "--split-seed",
        "4",
        "--given",
        "no",
        "--out",
        "model.nc",
        "--json",
    ]
    shown = strict(command("sample", *fitting, *options).out)
    saved = gp.load("model.nc")
    bound = shown["given"]["draw"]
    assert (shown["m"], bound["split_seed"]) == (24, 4)
    assert bound["bound"] == saved.certificate(of="draw", given="no").bound
    assert shown["draw_certificate"]["bound"] == saved.certificate(of="draw").bound
    predicted = strict(command("predict", "model.nc", "new.csv", "--draw", "--json").out)
    assert predicted == {"prediction": saved.predict_draw("new.csv").tolist()}
    checked = strict(command("verify", "model.nc", "visits.csv", "--given", "no", "--json").out)
    assert checked["certificates"]["draw"]["bound"] == pytest.approx(bound["bound"])
    assert "hash" in command("verify", "model.nc", "visits.csv", "--drop", "note", status=1).err
    assert "one of the classes" in command("sample", *fitting, "--given", "maybe", status=2).err
    assert "one of them" in command("predict", "model.nc", "new.csv", "--draw", "--gibbs", status=2).err


def test_curves_go_to_csv_and_json(command):
    printed = command("compare", *DATA, *SMALL, "--lam", "0.3,1", "--out", "curves.csv", "--json")
    curves = pd.read_csv("curves.csv").set_index(["method", "lam"])
    stated = json.loads(printed.out)["methods"]["pbgd3"]["bound"]
    assert stated == pytest.approx(curves.loc["pbgd3", "bound"].tolist())
    for _ in range(2):
        command("sweep", *DATA, *SMALL, "--lam", "0.3,1", "--out", "sweep.csv")
    assert pd.read_csv("sweep.csv")["bound"].tolist() == pytest.approx(curves.loc["gibbs", "bound"].tolist())
    assert "netCDF" in command("sample", *DATA, "--out", "model.csv", status=2).err
