"""Times the reading of a dataset's files from a directory, and checks that all their bytes came."""

import os
import random
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from .datasets import Dataset
from .disk import files_under
from .harness import Harness
from .process import BenchError, Command

READERS = 8


@dataclass(frozen=True)
class Names:
    dataset: Dataset
    listing: Path
    size: int  # of the files that are named


def list_names(dataset: Dataset, listing: Path, shuffle: str | None, most: int | None = None) -> Names:
    """In path order, or shuffled with that seed."""
    paths = files_under(dataset.path)
    if shuffle:
        random.Random(shuffle).shuffle(paths)
    listing.write_bytes(b"\0".join(os.fsencode(path.relative_to(dataset.path)) for path in paths[:most]))
    return Names(dataset, listing, sum(path.stat().st_size for path in paths[:most]) if most else dataset.size)


@dataclass(frozen=True)
class Reading:
    harness: Harness
    names: Names
    readers: int = READERS  # as read_files.py counts them
    announced: int = 0  # files that each reader names ahead

    def _command(self, folder: Path) -> Command:
        script = Path(__file__).with_name("read_files.py")
        return [sys.executable, "-I", script, folder, self.names.listing, str(self.readers), str(self.announced)]

    def _parse(self, folder: Path, output: str) -> tuple[float, int]:
        seconds, total, checksum = output.split()
        if int(total) != self.names.size:
            raise BenchError(f"{folder} gave {int(total):,} bytes, and the files hold {self.names.size:,}")
        return float(seconds), int(checksum)

    def seconds(self, folder: Path, within: Command = ()) -> float:
        """`within` goes before the readers' command."""
        return self._parse(folder, self.harness.runner.run([*within, *self._command(folder)]).output)[0]

    def summed(self, folder: Path, sample: Callable[[int], None] | None = None) -> tuple[float, int]:
        """The seconds, and a checksum that does not depend on the order."""
        return self._parse(folder, self.harness.runner.run([*self._command(folder), "--sum"], sample=sample).output)
