"""JAX's threads do not survive a fork, so a child that computed with it would wait for them for ever."""

import os
import sys
import threading
from pathlib import Path

_PF_FORKNOEXEC = 0x40  # Linux's flag of a process that was forked and has not called exec


def jax_has_started() -> bool:
    """Whether JAX has set up its devices. Asking does not import it, start it or take its lock."""
    return bool(getattr(sys.modules.get("jax._src.xla_bridge"), "_backends", None))


def _has_xla_threads(pid: int) -> bool:
    return any(name.read_bytes().startswith(b"tf_XLA") for name in Path(f"/proc/{pid}/task").glob("*/comm"))


def _lost_its_threads() -> bool:
    """For a fork that came before this import: a live JAX has threads that Python does not know of.

    Other libraries start such threads too. Linux tells XLA's apart, if the parent shows that they have names.
    """
    import psutil

    if psutil.Process().num_threads() <= threading.active_count():
        return True
    try:
        flags = int(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[6])
        is_fork = bool(flags & _PF_FORKNOEXEC)
        return is_fork and _has_xla_threads(os.getppid()) and not _has_xla_threads(os.getpid())
    except OSError:
        return False


_forked_after_jax = jax_has_started() and _lost_its_threads()


def _after_fork() -> None:
    global _forked_after_jax
    _forked_after_jax = jax_has_started()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def require_unforked() -> None:
    """Raise if this process was forked from one in which JAX had started."""
    if _forked_after_jax:
        raise RuntimeError(
            "this process was forked after JAX had started, so JAX would hang in it. Start workers with "
            'spawn: use multiprocessing.get_context("spawn"), or joblib, which does not fork'
        )
