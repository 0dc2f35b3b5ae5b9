"""Seeded, incompressible datasets, made once and kept between runs."""

import gzip
import json
import random
import tarfile
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from .disk import make_empty
from .report import format_size, progress

# databake does not trust the timestamps of a file that changed within 2 s of its scan.
SETTLE_SECONDS = 2.1
FILES_PER_FOLDER = 1000


@dataclass(frozen=True)
class Shape:
    files: int
    size: int
    spread: int = 0  # sizes are uniform within this distance of `size`

    def scaled(self, scale: float) -> "Shape":
        """Many files become fewer, and a few big files become smaller."""
        if self.files < FILES_PER_FOLDER:
            return replace(self, size=max(1, round(self.size * scale)))
        return replace(self, files=max(10, round(self.files * scale)))

    def __str__(self) -> str:
        return f"{self.files:,} x {format_size(self.size)}"

    def slug(self) -> str:
        return f"{self.files}x{self.size}-{self.spread}"

    def contents(self, seed: str) -> Iterator[bytes]:
        generator = random.Random(f"{self.slug()}/{seed}")
        for _ in range(self.files):
            yield generator.randbytes(self.size + generator.randint(-self.spread, self.spread))


TINY = Shape(70_000, 500)
MEDIUM = Shape(20_000, 110_000, spread=30_000)
PICTURES = Shape(8_000, 110_000, spread=30_000)
LARGE = Shape(16, 130_000_000)


@dataclass(frozen=True)
class Dataset:
    path: Path
    shape: Shape
    size: int  # of all content


def file_name(number: int) -> str:
    return f"sample-{number:08}.bin"


def write_folder(root: Path, contents: Iterable[bytes]) -> int:
    total = 0
    for number, content in enumerate(contents):
        folder = f"{root}/{number // FILES_PER_FOLDER:04}"
        if number % FILES_PER_FOLDER == 0:
            Path(folder).mkdir(parents=True)
        with open(f"{folder}/{file_name(number)}", "wb") as file:
            total += file.write(content)
    return total


def tar_members(shape: Shape) -> Iterator[tuple[bytes, bytes]]:
    """Headers and contents of one directory in random order. tarfile would take a minute over a million headers."""
    numbers = list(range(shape.files))
    random.Random(shape.slug()).shuffle(numbers)
    blank = bytearray(tarfile.TarInfo().tobuf(tarfile.USTAR_FORMAT))
    blank[124:136], blank[148:156] = bytes(12), b" " * 8
    blank_sum = sum(blank)
    for number, content in zip(numbers, shape.contents("archive")):
        name, size = f"samples/{file_name(number)}".encode(), b"%011o" % len(content)
        header = blank.copy()
        header[: len(name)], header[124:135] = name, size
        header[148:155] = b"%06o\0" % (blank_sum + sum(name) + sum(size))
        yield bytes(header), content


def write_archive(path: Path, shape: Shape) -> int:
    total = 0
    with gzip.open(path, "wb", compresslevel=1) as archive:
        for header, content in tar_members(shape):
            archive.write(header + content + bytes(-len(content) % tarfile.BLOCKSIZE))
            total += len(content)
        archive.write(bytes(2 * tarfile.BLOCKSIZE))
    return total


@dataclass(frozen=True)
class Datasets:
    root: Path
    scale: float

    def folder(self, full_shape: Shape) -> Dataset:
        return self._cached(full_shape.scaled(self.scale), "files")

    def shuffled_archive(self, full_shape: Shape) -> Dataset:
        return self._cached(full_shape.scaled(self.scale), "files.tar.gz")

    def _cached(self, shape: Shape, name: str) -> Dataset:
        home = self.root / f"{shape.slug()}-{name}"
        # Written last, so that an interrupted run leaves nothing that looks whole.
        receipt = home / "size.json"
        if not receipt.exists():
            progress(f"writing {shape} as {name}")
            path = make_empty(home) / name
            size = write_archive(path, shape) if path.suffix else write_folder(path, shape.contents("folder"))
            receipt.write_text(json.dumps(size))
        return Dataset(home / name, shape, json.loads(receipt.read_text()))


def settle(*datasets: Dataset) -> None:
    written_at = max(dataset.path.parent.stat().st_mtime for dataset in datasets)
    time.sleep(max(0.0, written_at + SETTLE_SECONDS - time.time()))
