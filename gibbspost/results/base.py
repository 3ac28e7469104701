"""What the public results share: each is a thin class over one record."""

import os
from operator import attrgetter
from typing import Any, ClassVar, Generic, TypeVar

from gibbspost._support.reports import as_html

R = TypeVar("R")


class Result(Generic[R]):
    """The verbs make results; users do not."""

    _record_type: ClassVar[Any]

    def __init__(self, record: R) -> None:
        self._record = record

    def _repr_html_(self) -> str:
        return as_html(repr(self))

    def __setstate__(self, state: dict[str, Any]) -> None:
        from gibbspost.migrations.pickles import upgraded_result

        vars(self).update(upgraded_result(self._record_type, state))


class Savable(Result[R]):
    def save(self, path: str | os.PathLike[str], *, include_rows: bool = False) -> None:
        """Write a netCDF file that `gibbspost.load` and ArviZ open. It replaces only another result.

        Args:
            include_rows: Keep the training rows that the result needs, and its values for each row. Without
                them, a sweep draws no posterior and an exact kernel does not predict until
                `load(path, data=...)` gives them back.

        Raises:
            ValueError: If the path holds some other file, or `include_rows` asks for rows that the result
                lacks.
            OSError: If the file cannot be written.

        Examples:
            >>> import tempfile
            >>> post = gp.sample((X, y), 1.0, draws=10)
            >>> folder = tempfile.TemporaryDirectory()
            >>> post.save(f"{folder.name}/post.nc")
            >>> gp.load(f"{folder.name}/post.nc").lam
            1.0
            >>> folder.cleanup()
        """
        from gibbspost.storage.netcdf import save

        record: Any = self._record
        save(record, path, include_rows=include_rows)


def record_of(result: Result[R]) -> R:
    """The package's own way to a result's record. It is a function so that users see no such member."""
    return result._record  # noqa: SLF001


def from_record(name: str) -> Any:
    """A read-only attribute that is the record's."""
    return property(attrgetter(f"_record.{name}"))
