"""Sample Gibbs posteriors with NumPyro, and turn the draws into PAC-Bayes risk certificates.

The names in `__init__.pyi` and in `gibbspost.bounds` are public. Each is imported on first use, so that
`import gibbspost` loads neither JAX nor pandas.
"""

import sys as _sys

from lazy_loader import attach_stub as _attach_stub

from gibbspost._support import forks as _forks  # noqa: F401 (it watches for forks from here on)
from gibbspost._version import __version__ as __version__
from gibbspost.migrations.modules import Finder as _Finder

__getattr__, _, __all__ = _attach_stub(__name__, __file__)
_sys.meta_path.append(_Finder())


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
