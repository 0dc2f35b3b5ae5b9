"""fit_tree.py tar|zip|s3|git|nfs3|nfs4 DIR: takes from a tree what that kind of source cannot hold or serve."""

import os
import shutil
import stat
import sys

LONGEST_KEY = 1000
# Under version 4 a path is looked up in one request, of which nfs-ganesha takes 100 operations.
DEEPEST_NFS4 = 90


def is_utf8(name):
    return name.decode(errors="ignore").encode() == name


def fits_zip(path, name, target):
    # Info-ZIP's zip takes the path "-" for stdin, and misspells DEL in the Unicode name that it adds.
    if path == b"./-" or b"\x7f" in name:
        return False
    # In a name without a slash, a backslash parts directories.
    return is_utf8(name) and is_utf8(target) and not (b"\\" in name and os.path.dirname(path) == b".")


def fits(kind, path, mode):
    name = os.path.basename(path)
    if kind in ("tar", "zip") and name.startswith(b"._") and not stat.S_ISDIR(mode):
        return False  # AppleDouble files are left out of archives
    if kind in ("s3", "git") and stat.S_ISDIR(mode) and not os.listdir(path):
        return False
    if kind == "zip":
        return fits_zip(path, name, os.readlink(path) if stat.S_ISLNK(mode) else b"")
    if kind == "s3":
        # MinIO refuses a part of a key that is "." or ".." but for blanks.
        is_key = is_utf8(name) and len(path) <= LONGEST_KEY and name.strip() not in (b".", b"..")
        return is_key and not stat.S_ISLNK(mode)
    return kind != "nfs4" or path.count(b"/") <= DEEPEST_NFS4


def fitted_mode(kind, mode):
    if kind == "s3":
        return mode & ~0o111
    # The NFS server takes root for nobody.
    return mode | 0o044 if kind.startswith("nfs") else mode


def main():
    kind, root = sys.argv[1:]
    os.chdir(root)
    for folder, folders, files in os.walk(b".", topdown=False):
        for path in (os.path.join(folder, name) for name in folders + files):
            mode = os.lstat(path).st_mode
            if not fits(kind, path, mode):
                (shutil.rmtree if stat.S_ISDIR(mode) else os.unlink)(path)
            elif stat.S_ISREG(mode) and fitted_mode(kind, mode) != mode:
                os.chmod(path, fitted_mode(kind, mode))


if __name__ == "__main__":
    main()
