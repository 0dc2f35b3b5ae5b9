"""read_files.py FOLDER NAMES READERS AHEAD [--sum]: reads the named files in several processes, in the list's order.

Prints the seconds, the bytes and, with --sum, the sum of each name's and content's CRC. NAMES has NULs between names.
With 0 READERS this process reads by itself, and the time includes no handing over of names.
Each reader announces the file that is AHEAD places on, unless that is 0.
"""

import multiprocessing
import os
import sys
import time
import zlib
from pathlib import Path

READ_SIZE = 1 << 20


def announce(names: list[bytes]) -> None:
    for name in names:
        descriptor = os.open(name, os.O_RDONLY)
        os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_WILLNEED)
        os.close(descriptor)


def read_share(names: list[bytes], ahead: int, summed: bool) -> tuple[int, int]:
    total, checksum, buffer = 0, 0, memoryview(bytearray(READ_SIZE))
    announce(names[:ahead])
    for number, name in enumerate(names):
        if ahead:
            announce(names[number + ahead : number + ahead + 1])
        descriptor, crc = os.open(name, os.O_RDONLY), zlib.crc32(name) if summed else 0
        while got := os.readv(descriptor, [buffer]):
            total += got
            crc = zlib.crc32(buffer[:got], crc) if summed else 0
        os.close(descriptor)
        checksum += crc
    return total, checksum


def main(folder: str, listing: str, readers: str, ahead: str, *options: str) -> None:
    names, count = Path(listing).read_bytes().split(b"\0"), int(readers)
    os.chdir(folder)
    if not count:
        began = time.perf_counter()
        sums = read_share(names, int(ahead), "--sum" in options)
        print(time.perf_counter() - began, *sums)
        return
    with multiprocessing.get_context("fork").Pool(count) as pool:
        began = time.perf_counter()
        jobs = [(names[first::count], int(ahead), "--sum" in options) for first in range(count)]
        shares = pool.starmap(read_share, jobs, 1)
        print(time.perf_counter() - began, *map(sum, zip(*shares)))


if __name__ == "__main__":
    main(*sys.argv[1:])
