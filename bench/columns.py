"""columns.py write FILE ROWS | read FILE: a Parquet file of 8 random columns, and 2 of them read by pyarrow.

Reading prints the bytes that those 2 columns take in the file.
"""

import importlib
import random
import sys

COLUMNS = [f"c{number}" for number in range(8)]
WANTED = ["c2", "c5"]
GROUP_ROWS = 500_000
arrow, parquet = (importlib.import_module(name) for name in ("pyarrow", "pyarrow.parquet"))


def write(path: str, rows: int) -> None:
    noise, schema = random.Random(path), arrow.schema([(name, arrow.int64()) for name in COLUMNS])
    with parquet.ParquetWriter(path, schema, use_dictionary=False) as writer:
        for first in range(0, rows, GROUP_ROWS):
            count = min(GROUP_ROWS, rows - first)
            buffers = [[None, arrow.py_buffer(noise.randbytes(8 * count))] for _ in COLUMNS]
            writer.write_table(arrow.table([arrow.Array.from_buffers(arrow.int64(), count, b) for b in buffers], schema=schema))


def read(path: str) -> int:
    metadata = parquet.read_metadata(path)
    if parquet.read_table(path, columns=WANTED).num_rows != metadata.num_rows:
        sys.exit("rows are missing")
    groups = [metadata.row_group(number) for number in range(metadata.num_row_groups)]
    return sum(group.column(COLUMNS.index(name)).total_compressed_size for group in groups for name in WANTED)


if __name__ == "__main__":
    if sys.argv[1] == "write":
        write(sys.argv[2], int(sys.argv[3]))
    else:
        print(read(sys.argv[2]))
