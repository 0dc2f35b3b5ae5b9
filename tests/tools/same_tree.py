"""Compares two directories: names as bytes, types, contents, link targets and the executable bit."""

import os
import stat
import sys

FIRST_BLOCK = 1 << 14
BLOCK = 1 << 20
MOST_REPORTED = 20


def same_content(left, right):
    # File objects and large buffers would cost more than a tiny file's bytes.
    a, b, size = os.open(left, os.O_RDONLY), os.open(right, os.O_RDONLY), FIRST_BLOCK
    try:
        while True:
            block = os.read(a, size)
            if block != os.read(b, size):
                return False
            if not block:
                return True
            size = BLOCK if len(block) == size else FIRST_BLOCK
    finally:
        os.close(a)
        os.close(b)


def describe(path):
    info = os.lstat(path)
    if stat.S_ISDIR(info.st_mode):
        return "folder", None
    if stat.S_ISLNK(info.st_mode):
        return "link", os.readlink(path)
    if stat.S_ISREG(info.st_mode):
        return "file", f"{info.st_size} bytes" + (", executable" if info.st_mode & 0o111 else "")
    return "special", stat.S_IFMT(info.st_mode)


def differences(left, right):
    left_names, right_list = set(os.listdir(left)), os.listdir(right)
    right_names = set(right_list)
    if len(right_names) != len(right_list):
        yield f"{right!r} lists a name twice"
    for name in left_names ^ right_names:
        yield f"only in {left if name in left_names else right!r}: {name!r}"
    for name in sorted(left_names & right_names):
        a, b = left + b"/" + name, right + b"/" + name
        seen_a, seen_b = describe(a), describe(b)
        if seen_a != seen_b:
            yield f"{a!r} is {seen_a}, {b!r} is {seen_b}"
        elif seen_a[0] == "folder":
            yield from differences(a, b)
        elif seen_a[0] == "file" and not same_content(a, b):
            yield f"{a!r} and {b!r} differ in content"


def main():
    left, right = map(os.fsencode, sys.argv[1:])
    found = [line for _, line in zip(range(MOST_REPORTED), differences(left, right))]
    sys.exit("\n".join(found) or 0)


if __name__ == "__main__":
    main()
