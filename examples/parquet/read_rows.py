"""Prints rows of a Parquet dataset, picked at random, straight from a directory that databake has mounted.

    databake mount --lazy registry.example.com/reviews:v1 reviews
    python3 read_rows.py reviews
    python3 read_rows.py reviews --library datasets

No file is copied, and only the row groups that hold the rows are read. With `datasets` that takes streaming=True:
without it, load_dataset() first converts the whole dataset to Arrow files in its own cache.
"""

import argparse
import bisect
import itertools
import json
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow.parquet

Row = dict[str, Any]


def with_pyarrow(paths: list[Path], count: int, seed: int) -> Iterator[Row]:
    """Any row is as likely as any other. Each file is mapped, so its pages come from the kernel's cache."""
    files = [pyarrow.parquet.ParquetFile(path, memory_map=True) for path in paths]
    groups = [(file, number) for file in files for number in range(file.num_row_groups)]
    starts = [0, *itertools.accumulate(file.metadata.row_group(number).num_rows for file, number in groups)]
    for row in random.Random(seed).sample(range(starts[-1]), min(count, starts[-1])):
        position = bisect.bisect(starts, row) - 1
        file, number = groups[position]
        yield from file.read_row_group(number).slice(row - starts[position], 1).to_pylist()


def with_datasets(paths: list[Path], count: int, seed: int) -> Iterator[Row]:
    """A stream is shuffled by file, and then within a buffer of rows."""
    import datasets

    stream = datasets.load_dataset("parquet", data_files=list(map(str, paths)), split="train", streaming=True)
    yield from stream.shuffle(seed=seed, buffer_size=1000).take(count)


def main() -> None:
    libraries = {"pyarrow": with_pyarrow, "datasets": with_datasets}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directory", type=Path, help="holds *.parquet, at any depth")
    parser.add_argument("--library", choices=libraries, default="pyarrow")
    parser.add_argument("--rows", type=int, default=10)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    paths = sorted(arguments.directory.rglob("*.parquet"))
    if not paths:
        parser.error(f"{arguments.directory} holds no .parquet file: is the image mounted there?")
    for row in libraries[arguments.library](paths, arguments.rows, arguments.seed):
        print(json.dumps(row, default=str))


if __name__ == "__main__":
    main()
