"""Reads Parquet files, one record batch at a time."""

from collections.abc import Iterator
from itertools import count

from lpn_tf.core.errors import LpnError
from lpn_tf.data.readers.header import PANDAS_INDEX_PATTERN, validate_column_names
from lpn_tf.data.readers.row import FilePath, Row

_BATCH_SIZE = 1_024


def read_parquet_rows(path: FilePath) -> Iterator[Row]:
    """Yield the rows of a file, without the index columns that pandas adds."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    numbers = count(1)
    with open(path, "rb") as file:
        try:
            table = pq.ParquetFile(file)
            names = table.schema_arrow.names
            validate_column_names(names, str(path))
            names = [name for name in names if not PANDAS_INDEX_PATTERN.fullmatch(name)]
            for batch in table.iter_batches(_BATCH_SIZE):
                columns = [
                    # A direct conversion would widen the float32 0.1 to 0.10000000149.
                    column.cast(pa.string()).cast(pa.float64())
                    if column.type == pa.float32()
                    else column
                    for column in batch.select(names).columns
                ]
                for record in pa.table(columns, names).to_pylist(maps_as_pydicts="strict"):
                    yield Row(f"{path}, row", next(numbers), record)
        except (pa.ArrowException, OSError, KeyError, ValueError) as error:
            reason = str(error).partition("\n")[0]
            raise LpnError(f"{path}: not a readable Parquet file ({reason})") from error
