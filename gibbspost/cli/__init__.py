"""The command line. Nothing heavy is imported until a command runs, so `--help` answers at once."""

import io
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from gibbspost.cli.fitting import fit
from gibbspost.cli.options import check_outputs, make_parser
from gibbspost.cli.output import say
from gibbspost.cli.saved import predict, verify


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command. The exit status is 0, 1 if `verify` finds a difference, or 2 for bad input."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # A terminal keeps its own encoding.
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")
    shown: set[str] = set()

    def show(message: Warning | str, *details: Any, **more: Any) -> None:
        if str(message) not in shown:
            shown.add(str(message))
            say(f"warning: {message}")

    try:
        args = make_parser().parse_args(argv)
        check_outputs(args)
        with warnings.catch_warnings():
            warnings.showwarning = show
            status = {"predict": predict, "verify": verify}.get(args.command, fit)(args)
        sys.stdout.flush()
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        _settle_stdout()
        return 141
    except (ValueError, OSError, MemoryError, ImportError) as error:
        _settle_stdout()
        say(f"error: {str(error) or type(error).__name__}")
        return 2
    except KeyboardInterrupt:
        say("interrupted")
        return 130
    return status


def _settle_stdout() -> None:
    """Drop what cannot be written, or Python would try again at exit and change the status."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
