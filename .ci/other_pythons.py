"""Print the paths of Python 3.11 and of the newest Python, leaving out the version that runs this script.

It looks on PATH and among pyenv's versions.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

OLDEST = 11
PROBE = (
    "import ensurepip, sys; assert sys.version_info.releaselevel == 'final'; print(sys.version_info.minor)"
)


def installed() -> dict[int, Path]:
    """Minor version → interpreter, for those that can make a virtual environment."""
    folders = [Path(folder) for folder in os.get_exec_path()]
    if shutil.which("pyenv"):
        root = subprocess.run(["pyenv", "root"], capture_output=True, text=True).stdout.strip()
        folders += sorted(Path(root).glob("versions/*/bin"))
    found: dict[int, Path] = {}
    for path in (path for folder in folders if folder.name != "shims" for path in folder.glob("python3.*")):
        name = re.fullmatch(r"python3\.(\d+)", path.name)
        if name and int(name[1]) >= OLDEST and os.access(path, os.X_OK):
            answer = subprocess.run([path, "-c", PROBE], capture_output=True, text=True)
            if answer.returncode == 0:
                found.setdefault(int(answer.stdout), path)
    return found


if __name__ == "__main__":
    pythons, own = installed(), sys.version_info.minor
    if OLDEST not in {*pythons, own}:
        print(f"Found no Python 3.{OLDEST}, so it is not tested.", file=sys.stderr)
    for minor in sorted({OLDEST, max([*pythons, own])} & pythons.keys() - {own}):
        print(pythons[minor])
