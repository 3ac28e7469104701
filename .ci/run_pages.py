"""Run the ```python blocks of Markdown pages: each page in order, in its own process and empty folder.

Usage: python run_pages.py PAGE.md ...
"""

import re
import subprocess
import sys
import tempfile
import textwrap
import time
from pathlib import Path

BLOCK = re.compile(r"^( *)```python\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)


def script(page: str) -> str:
    """The page's code, each line where the page has it, so that a traceback gives the page's line numbers."""
    code = ""
    for block in BLOCK.finditer(page):
        code += "\n" * (page.count("\n", 0, block.start(2)) - code.count("\n")) + textwrap.dedent(block[2])
    return code


def passes(path: Path) -> bool:
    code = script(path.read_text(encoding="utf-8"))
    start = time.perf_counter()
    if not code:
        return True
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "page.py").write_text(code, encoding="utf-8")
        done = subprocess.run([sys.executable, "page.py"], cwd=folder, capture_output=True, text=True)
    print(f"{'FAILED' if done.returncode else 'ok'} {path} ({time.perf_counter() - start:.0f} s)", flush=True)
    if done.returncode:
        print(done.stdout, done.stderr, sep="\n", flush=True)
    return done.returncode == 0


if __name__ == "__main__":
    failed = [name for name in sys.argv[1:] if not passes(Path(name))]
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
