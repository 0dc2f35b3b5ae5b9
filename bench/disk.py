"""Empties and weighs directories, and takes files out of the page cache."""

import os
import shutil
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

GAUGE_SECONDS = 0.05


def make_empty(folder: Path) -> Path:
    if folder.exists():
        shutil.rmtree(folder)
    folder.mkdir(parents=True)
    return folder


def files_under(folder: Path) -> list[Path]:
    return sorted(Path(parent, name) for parent, _, names in os.walk(folder) for name in names)


def bytes_under(folder: Path) -> int:
    return sum(path.stat().st_size for path in files_under(folder))


def evict(path: Path) -> None:
    """Drops a file's clean pages from the cache. Its name and inode stay there."""
    descriptor = os.open(path, os.O_RDONLY)
    os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
    os.close(descriptor)


def make_cold(files: Iterable[Path]) -> None:
    for path in files:
        with open(path, "rb") as file:
            os.fsync(file.fileno())
        evict(path)


@dataclass
class DiskGauge:
    """The most disk that a directory took."""

    folder: Path
    peak: int = 0

    def sample(self, _pid: int) -> None:
        held = 0
        for parent, _, names in os.walk(self.folder):
            for name in [".", *names]:
                with suppress(FileNotFoundError):
                    held += os.stat(f"{parent}/{name}").st_blocks * 512
        self.peak = max(self.peak, held)
        time.sleep(GAUGE_SECONDS)


@dataclass
class ScratchGauge:
    """The most disk that a process held open under a directory. Going by descriptors finds unlinked files too."""

    folder: Path
    peak: int = 0

    def sample(self, pid: int) -> None:
        held = {}
        # The process closes files, and in the end exits, while we look.
        with suppress(FileNotFoundError, ProcessLookupError, PermissionError):
            for link in Path(f"/proc/{pid}/fd").iterdir():
                with suppress(FileNotFoundError):
                    if link.readlink().is_relative_to(self.folder):
                        status = link.stat()
                        held[status.st_ino] = status.st_blocks * 512
        self.peak = max(self.peak, sum(held.values()))
