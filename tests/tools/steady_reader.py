"""steady_reader.py DIRECTORY: reads a dataset without a pause, until the file $STEADY_DIR/stop appears.

It keeps one file open, one mapped, and its working directory inside the dataset. Each file must hold what
`content` gives for its name. After each round it empties its files' page cache, and adds a byte to $STEADY_DIR/rounds.
Any error or wrong byte ends it. With `--write`, it makes such a dataset instead.
"""

import hashlib
import mmap
import os
import sys

SIZE = 200_000
NAMES = [f"a/b{directory}/c/{directory}-{number}.bin" for directory in range(5) for number in range(8)]
HOME = "a/b0/c"
SIGNALS = os.environ.get("STEADY_DIR", "/dev/shm")


def content(name):
    return hashlib.shake_128(os.path.basename(name).encode()).digest(SIZE)


def write(root):
    for name in NAMES:
        os.makedirs(os.path.join(root, os.path.dirname(name)), exist_ok=True)
        with open(os.path.join(root, name), "wb") as file:
            file.write(content(name))


def check(descriptor, name, expected):
    assert os.pread(descriptor, SIZE + 1, 0) == expected[os.path.basename(name)], f"wrong bytes in {name}"
    os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)


def read(root):
    expected = {os.path.basename(name): content(name) for name in NAMES}
    here = sorted(os.path.basename(name) for name in NAMES if name.startswith(HOME))
    held, backing = (os.open(os.path.join(root, name), os.O_RDONLY) for name in NAMES[-2:])
    mapped = mmap.mmap(backing, SIZE, prot=mmap.PROT_READ)
    os.chdir(os.path.join(root, HOME))
    with open(f"{SIGNALS}/rounds", "ab", buffering=0) as rounds:
        while not os.path.exists(f"{SIGNALS}/stop"):
            check(held, NAMES[-2], expected)
            assert mapped[:] == expected[os.path.basename(NAMES[-1])], "wrong bytes in the mapped file"
            mapped.madvise(mmap.MADV_DONTNEED)
            os.posix_fadvise(backing, 0, 0, os.POSIX_FADV_DONTNEED)
            assert sorted(os.listdir()) == here and os.getcwd() == os.path.join(root, HOME)
            found = [os.path.join(parent, name) for parent, _, names in os.walk("../..") for name in names]
            assert len(found) == len(NAMES), found
            for name in here + found:
                descriptor = os.open(name, os.O_RDONLY)
                check(descriptor, name, expected)
                os.close(descriptor)
            rounds.write(b".")
    print("no error and no wrong byte")


if __name__ == "__main__":
    (write if "--write" in sys.argv else read)(sys.argv[1])
