"""Small SquashFS images that are malformed, or stand for very much. It shares no code with databake.

  cycle OUT          a folder that contains itself
  fan OUT            sixty levels of folders, each of which lists the next one twice
  deep OUT           a path of more than 4096 bytes
  links OUT          60,000 names for one symlink with a target of 4095 bytes
  long-link OUT      a symlink that claims a target of 4 GiB
  holes OUT          a file `a` that is a hole of two tebibytes
  fat-block OUT      a file `a` whose one block inflates to 64 MiB
  fat-table OUT      an inode table whose one block inflates to 4 MiB
  counts OUT         a file `a`, under a superblock that claims four billion inodes and fragments
  named OUT NAME     a folder of this name that holds a file
  twins OUT TARGET   `a` as both a symlink to TARGET and a folder with a file
  root OUT TARGET    a root that is a symlink to TARGET
  many PREFIX N      N different images of one file `a`
"""

import itertools
import struct
import sys
import zlib
from pathlib import Path

FOLDER, FILE, SYMLINK, LONG = 1, 2, 3, 7
BLOCK_BITS, METADATA, SUPERBLOCK = 20, 8192, 96
RAW, NONE = 1 << 24, 0xFFFFFFFF
SLOT = 128  # every inode starts in the first block of its table, at its position times this


def table(data, step=METADATA):
    blocks = (zlib.compress(data[at : at + step]) for at in range(0, len(data), step))
    return b"".join(struct.pack("<H", len(block)) + block for block in blocks)


def inode(kind, body):
    return (struct.pack("<HHHHII", kind, 0o755, 0, 0, 0, 1) + body).ljust(SLOT, b"\0")


def file(size=1, words=struct.pack("<I", RAW | 1)):
    """Its content starts the data."""
    return inode(FILE + LONG, struct.pack("<QQQIIII", SUPERBLOCK, size, 0, 1, NONE, 0, NONE) + words)


def symlink(target, size=None):
    return inode(SYMLINK, struct.pack("<II", 1, size or len(target)) + target)


def directory(entries):
    runs = (entries[at : at + 256] for at in range(0, len(entries), 256))
    return b"".join(
        struct.pack("<III", len(run) - 1, 0, 1)
        + b"".join(struct.pack("<HhHH", position * SLOT, 0, FILE, len(name) - 1) + name for name, position in run)
        for run in runs
    )


def squashfs(out, *nodes, data=b"x", count=0, padding=0):
    """A node is an inode or, for a directory, a list of names with the positions of theirs. The first is the root."""
    inodes, names = b"", b""
    for node in nodes:
        if isinstance(node, list):
            listing = directory(node)
            node = inode(FOLDER + LONG, struct.pack("<IIIIHHI", 2, len(listing) + 3, 0, 1, 0, len(names), NONE))
            names += listing
        inodes += node
    parts = data, table(inodes + bytes(padding), METADATA + padding), table(names)
    _, inodes_at, names_at, end = itertools.accumulate(map(len, parts), initial=SUPERBLOCK)
    head = struct.pack("<5I6H", 0x73717368, count, 0, 1 << BLOCK_BITS, count, 1, BLOCK_BITS, 0, 1, 4, 0)
    places = struct.pack("<8Q", 0, end, end, 2**64 - 1, inodes_at, names_at, end, 2**64 - 1)
    Path(out).write_bytes(head + places + b"".join(parts))


def cycle(out):
    squashfs(out, [(b"a", 1)], [(b"again", 1)])


def fan(out):
    squashfs(out, *([(b"a", level), (b"b", level)] for level in range(1, 61)), [])


def deep(out):
    squashfs(out, *([(b"a" * 255, level)] for level in range(1, 20)), [])


def links(out):
    squashfs(out, [(b"%06d" % number, 1) for number in range(60_000)], symlink(b"t" * 4095))


def long_link(out):
    squashfs(out, [(b"a", 1)], symlink(b"t", NONE))


def holes(out):
    squashfs(out, [(b"a", 1)], file(2**41, bytes(4 * 2 ** (41 - BLOCK_BITS))))


def fat_block(out):
    block = zlib.compress(bytes(64 << 20), 1)
    squashfs(out, [(b"a", 1)], file(1 << BLOCK_BITS, struct.pack("<I", len(block))), data=block)


def fat_table(out):
    squashfs(out, [(b"a", 1)], file(), padding=4 << 20)


def counts(out):
    squashfs(out, [(b"a", 1)], file(), count=NONE)


def named(out, name):
    squashfs(out, [(name.encode(), 1)], [(b"new", 2)], file())


def twins(out, target):
    squashfs(out, [(b"a", 3), (b"a", 1)], [(b"new", 2)], file(), symlink(target.encode()))


def root(out, target):
    squashfs(out, symlink(target.encode()))


def many(prefix, count):
    for number in range(int(count)):
        squashfs(f"{prefix}{number}.sqfs", [(b"a", 1)], file(), data=b"x%d" % number)


if __name__ == "__main__":
    jobs = (cycle, fan, deep, links, long_link, holes, fat_block, fat_table, counts, named, twins, root, many)
    {job.__name__.replace("_", "-"): job for job in jobs}[sys.argv[1]](*sys.argv[2:])
