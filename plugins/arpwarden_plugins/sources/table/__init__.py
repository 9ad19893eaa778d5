"""The `table` source."""

from collections.abc import Callable, Iterator

from arpwarden import Source, hookimpl
from arpwarden.tables import Table, TableSource, missing_extra


class TableFileSource(TableSource):
    """Reads feature rows from CSV files, compressed or not, and from Parquet files."""

    def tables(self, file: str, progress: Callable[[int], object]) -> Iterator[Table]:
        try:
            from arpwarden_plugins.sources.table.reader import read_table  # polars is optional
        except ModuleNotFoundError as error:
            raise missing_extra(error) from None
        return read_table(file, progress)


@hookimpl
def arpwarden_source() -> type[Source]:
    return TableFileSource
