"""What every column can do. All are immutable, and any list of values fits in one."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

from localmr.columns.arrow import Vector
from localmr.columns.layouts import Layout
from localmr.columns.scalars import Kind

if TYPE_CHECKING:
    from localmr.columns.arrow_column import ArrowShape


class Column(ABC):
    shape: Kind | Layout | ArrowShape | None
    """Columns of one shape can be joined end to end. None for `Mixed` and `Bundles`."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def take(self, rows: Vector) -> Column: ...

    @abstractmethod
    def slice(self, start: int, end: int) -> Column: ...

    @abstractmethod
    def tolist(self) -> list[Any]:
        """The values, as fresh objects."""

    @abstractmethod
    def row_bytes(self) -> Vector | int:
        """The memory that each row takes; one number if all take the same."""

    @property
    @abstractmethod
    def nbytes(self) -> int: ...

    @property
    def records(self) -> int:
        """How many records its rows stand for. Only `Bundles` has more than one in a row."""
        return len(self)

    @property
    def content_bytes(self) -> int:
        """The length of its strings end to end; 0 if it holds something else."""
        return 0

    def item(self, row: int) -> Any:
        return self.slice(row, row + 1).tolist()[0]
