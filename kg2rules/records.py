"""Results as lists of named records."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    import pandas as pd

Record = TypeVar("Record")


class Records(list[Record]):
    """A list of named tuples or dataclasses, which a notebook shows as a table."""

    columns: Sequence[str] | None = None  # given, an empty table has them too

    def to_frame(self) -> "pd.DataFrame":
        """One row per record and one column per field."""
        import pandas as pd

        return pd.DataFrame(list(self), columns=self.columns)

    def _repr_html_(self) -> Any:
        return self.to_frame()._repr_html_()
