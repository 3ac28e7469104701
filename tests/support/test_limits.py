import builtins
import gzip
import io
import os
import subprocess
import sys

import pytest

from gibbspost._support import limits
from gibbspost._support.limits import require_memory


@pytest.mark.parametrize(
    ("membership", "folder", "files"),
    [("0::/job/step", "job", limits._CGROUP_V2), ("4:memory:/job/step", "memory/job", limits._CGROUP_V1)],
)
def test_memory_check_respects_a_parent_control_group(tmp_path, monkeypatch, membership, folder, files):
    group = tmp_path / folder
    group.mkdir(parents=True)
    (group / files[0]).write_text(str(100 * 2**20))
    (group / files[1]).write_text(str(90 * 2**20))
    (group / "memory.stat").write_text("".join(f"{key} {10 * 2**20}\n" for key in files[2]))
    (tmp_path / "membership").write_text(membership)
    monkeypatch.setattr(limits, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(limits, "_CGROUP_MEMBERSHIP", tmp_path / "membership")
    require_memory(29 * 2**20, "the run", "use fewer rows")
    with pytest.raises(ValueError, match=r"The run needs about 31.0 MiB.* 30.0 MiB.* Use fewer rows\."):
        require_memory(31 * 2**20, "the run", "use fewer rows")


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on the address space")
def test_a_gzip_that_would_outgrow_the_address_space_is_refused(tmp_path):
    path = tmp_path / "huge.csv.gz"
    path.write_bytes(gzip.compress(b"1,0\n" * 2**22) * 576)  # 9 GiB
    code = f"""
import resource, psutil, pandas
from gibbspost.data import read
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 2**29, -1))
read({str(path)!r}, target="y")
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "that it unpacks to needs about" in done.stderr.splitlines()[-1]
    assert "MemoryError" not in done.stderr


@pytest.mark.skipif(limits.core_count() < 2, reason="a quota of one core would change nothing")
def test_a_cpu_quota_limits_the_cores(monkeypatch):
    quota = "/sys/fs/cgroup/cpu.max"
    exists = os.path.exists
    opens = open
    monkeypatch.setattr(os.path, "exists", lambda path: path == quota or exists(path))
    monkeypatch.setattr(
        builtins,
        "open",
        lambda path, *a, **k: io.StringIO("50 100") if path == quota else opens(path, *a, **k),
    )
    assert limits.core_count() == 1
