"""Writes that fail, and what a write keeps of the older file. A file-size limit stands in for a full disk."""

import os
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest

import gibbspost as gp
from gibbspost._support.atomic import replacing, write_file
from gibbspost.cli import main
from gibbspost.sampling.runtime.checkpoint import Checkpoint
from gibbspost.storage.codec import Decoder

resource = pytest.importorskip("resource")


@contextmanager
def full_disk(room=2000):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


QUICK = ["--lam", "1", "--chains", "2", "--draws", "50", "--particles", "32", "--target", "y", "--quiet"]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 2)), columns=["a", "b"])
    frame.assign(y=frame.a > 0).to_csv(folder / "rows.csv", index=False)
    assert main(["sample", str(folder / "rows.csv"), *QUICK, "--out", str(folder / "post.nc")]) == 0
    return folder


@pytest.mark.parametrize("name", ["result.nc", "plot.pdf", "predictions.csv"])
def test_a_full_disk_is_one_line_and_leaves_the_older_file(saved, name, tmp_path, capsys):
    path = tmp_path / name
    rows = str(saved / "rows.csv")
    older = (saved / "post.nc").read_bytes() if name == "result.nc" else b"prediction\nolder\n"
    path.write_bytes(older)
    command = ["predict", str(saved / "post.nc"), rows] if "csv" in name else ["sample", rows, *QUICK]
    with full_disk():
        status = main([*command, "--plot" if "pdf" in name else "--out", str(path)])
    (line,) = (line for line in capsys.readouterr().err.splitlines() if "warning" not in line)
    assert (status, path.read_bytes(), os.listdir(tmp_path)) == (2, older, [name])
    assert "too large" in line and name in line


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_stdout_is_one_line(saved, tmp_path):
    (tmp_path / "one.csv").write_text("a,b\n1,2\n")
    command = [sys.executable, "-m", "gibbspost", "predict", saved / "post.nc", tmp_path / "one.csv"]
    buffered = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    with open("/dev/full", "w") as full:
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, env=buffered)
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1), done.stderr


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o755])
def test_permissions_are_kept_from_the_first_byte(mode, tmp_path):
    path = tmp_path / "file"
    path.touch()
    path.chmod(mode)
    with replacing(path) as file:
        assert os.fstat(file.fileno()).st_mode & 0o777 == mode
        file.write(b"new")
    assert (path.stat().st_mode & 0o777, path.read_bytes()) == (mode, b"new")


def test_a_new_file_follows_the_umask(tmp_path):
    (tmp_path / "plain").touch()
    write_file(tmp_path / "ours", b"new")
    assert (tmp_path / "ours").stat().st_mode == (tmp_path / "plain").stat().st_mode


def test_a_checkpoint_that_cannot_be_written_warns_once_and_recovers(tmp_path):
    kept = Checkpoint(tmp_path / "run.ckpt")
    kept.put("first", {"z": np.ones(2)}.copy)
    with pytest.warns(UserWarning, match="could not be written") as caught, full_disk():
        kept.put("second", {"z": np.ones(1000)}.copy)
        kept.flush()
        kept.flush()
    older = Checkpoint(tmp_path / "run.ckpt")
    assert (len(caught), list(older.get("first")["z"]), older.get("second")) == (1, [1, 1], None)
    kept.flush()
    assert len(Checkpoint(tmp_path / "run.ckpt").get("second")["z"]) == 1000


@pytest.mark.parametrize(
    ("source", "kind"),
    [("import is_not_installed", ImportError), ("raise RuntimeError('old')", RuntimeError)],
)
def test_a_failed_import_is_not_blamed_on_the_file(saved, source, kind, tmp_path, monkeypatch):
    (tmp_path / "broken_library.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(Decoder, "decode", lambda *_: __import__("broken_library"))
    with pytest.raises(kind):
        gp.load(saved / "post.nc")
