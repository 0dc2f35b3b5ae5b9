"""A wrapper for any PyTorch sampler that tells the filesystem which files come next.

A lazy mount then fetches them while the GPU works on earlier ones. That matters when the dataset is larger than the
cache, because only the sampler knows the order. Copy this file: it needs only the standard library.

    dataset = ImageFolder("/data/train", transform)
    sampler = AnnouncingSampler(DistributedSampler(dataset), lambda index: dataset.samples[index][0])
    loader = DataLoader(dataset, batch_size=256, sampler=sampler, num_workers=8)
    for epoch in range(epochs):
        sampler.set_epoch(epoch)
        ...

In place of `shuffle=True`, wrap `RandomSampler(dataset)`.
"""

import collections
import contextlib
import os
from collections.abc import Callable, Iterator
from typing import Any


class AnnouncingSampler:
    """Gives the indexes of `sampler` in the same order, each `ahead` places after its file was announced."""

    def __init__(self, sampler: Any, path_of: Callable[[Any], "str | os.PathLike[str]"], ahead: int = 256) -> None:
        self.sampler, self.path_of, self.ahead = sampler, path_of, ahead

    def __len__(self) -> int:
        return len(self.sampler)

    def set_epoch(self, epoch: int) -> None:
        if hasattr(self.sampler, "set_epoch"):
            self.sampler.set_epoch(epoch)

    def __iter__(self) -> Iterator[Any]:
        announced: collections.deque[Any] = collections.deque()
        for index in self.sampler:
            announce(self.path_of(index))
            announced.append(index)
            if len(announced) > self.ahead:
                yield announced.popleft()
        yield from announced


def announce(path: "str | os.PathLike[str]") -> None:
    """Returns at once. A file that cannot be opened is left for its reader to report."""
    with contextlib.suppress(OSError):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_WILLNEED)
        finally:
            os.close(descriptor)
