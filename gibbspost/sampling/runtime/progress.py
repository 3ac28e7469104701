"""Progress: a live bar in a terminal, one line that is rewritten in a notebook, and a few lines in a file."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

# A file gets no line before the verb has run this long, nor a report on a shorter stage.
_QUIET_SECONDS = 10.0
_NOTEBOOK_SECONDS = 0.2  # The least time between two updates within a stage.


def _is_live() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


class _NotebookLine:
    """One output of a cell, updated in place. A notebook's file would keep every state of a bar on stderr."""

    def __init__(self) -> None:
        self._handle: Any = None
        self._due = 0.0

    @classmethod
    def if_possible(cls) -> "_NotebookLine | None":
        shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
        return cls() if hasattr(shell, "kernel") else None

    def show(self, text: str, *, at_once: bool) -> None:
        if not at_once and time.monotonic() < self._due:
            return
        self._due = time.monotonic() + _NOTEBOOK_SECONDS
        if self._handle is None:
            display = sys.modules["IPython"].display.display
            self._handle = display({"text/plain": text}, raw=True, display_id=True)
        else:
            self._handle.update({"text/plain": text}, raw=True)


class Progress:
    """`show=None` is like True, except that a file gets its lines only once the verb has run for a while."""

    def __init__(self, show: bool | None) -> None:
        if show not in (None, True, False):
            raise ValueError(f"progress must be True, False or None; got {show!r}")
        self._show = show
        self._began = time.monotonic()
        self._lock = threading.Lock()
        self._bar: Any = None
        self._notebook = None if show is False else _NotebookLine.if_possible()
        self._name = ""
        self._done = 0.0
        self._total = 0.0
        self._stage_began = self._next_line = self._began

    @contextmanager
    def stage(self, name: str, total: float = 0) -> Iterator[None]:
        """A stage of `total` units of work, or of an unknown amount if that is 0."""
        self._name = name
        self._done = 0.0
        self._total = total
        self._stage_began = time.monotonic()
        self._next_line = self._stage_began + _QUIET_SECONDS
        if self._notebook is not None:
            self._line("started")
        elif self._show is not False and _is_live():
            from tqdm import tqdm

            layout = (
                "{l_bar}{bar}| {elapsed}<{remaining}" if total else "{desc}: rung {n}{postfix} [{elapsed}]"
            )
            self._bar = tqdm(desc=name, total=total or None, leave=False, bar_format=layout)
        try:
            yield
        finally:
            bar = self._bar
            self._bar = None
            if bar is not None:
                bar.close()
        if bar is None:
            self._line("done")

    def advance(self, amount: float = 1, note: str = "") -> None:
        with self._lock:
            self._done += amount
            if self._bar is not None:
                self._bar.set_postfix_str(note, refresh=False)
                self._bar.update(amount)
            elif self._notebook is not None:
                self._line(f"{self._done / self._total:.0%} done" if self._total else note, at_once=False)
            elif (now := time.monotonic()) >= self._next_line:
                spent = now - self._stage_began
                self._next_line = now + spent  # So even a long stage writes only a few lines.
                if 0 < self._done < self._total:
                    share = self._done / self._total
                    self._line(f"{share:.0%} done, about {spent / share - spent:.0f} s left")
                elif note:
                    self._line(f"at {note}")

    def _line(self, text: str, *, at_once: bool = True) -> None:
        elapsed = time.monotonic() - self._began
        line = f"gibbspost: {self._name} {text} ({elapsed:.1f} s)"
        if self._notebook is not None:
            self._notebook.show(line, at_once=at_once)
        elif self._show or (self._show is None and elapsed > _QUIET_SECONDS):
            print(line, file=sys.stderr, flush=True)
