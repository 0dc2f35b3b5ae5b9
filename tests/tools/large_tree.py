"""large_tree.py (million | huge) DIR: writes a million files in one directory, or a file of 8 GiB + 1, on little disk."""

import os
import sys

GIB = 1 << 30


def million():
    # Hard links to a prime number of originals, so that neighbours differ at any power-of-two distance.
    originals = 1009
    for number in range(1_000_000):
        if number < originals:
            with open(f"{number:06}.txt", "w") as file:
                file.write(str(number) * (number % 7))
        else:
            os.link(f"{number % originals:06}.txt", f"{number:06}.txt")


def huge():
    # One byte more than a tar header's size field holds, marked across each 31- and 32-bit boundary.
    with open("huge.bin", "wb") as file:
        for offset in (8, 2 * GIB, 4 * GIB, 6 * GIB, 8 * GIB - 7):
            file.seek(offset - 8)
            file.write(b"%016x" % offset)
    assert os.path.getsize("huge.bin") == 8 * GIB + 1
    for name in ("before.txt", "later.txt"):
        with open(name, "w") as file:
            file.write(name)


def main():
    shape, root = sys.argv[1:]
    os.makedirs(root)
    os.chdir(root)
    {"million": million, "huge": huge}[shape]()


if __name__ == "__main__":
    main()
