"""odd_archives.py KIND FILE: writes an archive that no program in Debian writes.

  rar      RAR 4, with the files of the current directory stored
  wrapped  a sparse zip of 4.5 GiB whose offsets wrap at 4 GiB, as those of macOS do: first.txt, gap0 to gap2, last.txt
  gbk      a zip with unmarked names in GBK, of which one is also valid UTF-8
  deep     a tar.gz whose few members are each 2,000 directories deep
"""

import io
import pathlib
import struct
import sys
import tarfile
import zlib


def write_rar(out):
    def header(kind, flags, fields):
        rest = struct.pack("<BHH", kind, flags, len(fields) + 7) + fields
        out.write(zlib.crc32(rest).to_bytes(4, "little")[:2] + rest)

    out.write(b"Rar!\x1a\x07\x00")
    header(ord("s"), 0, b"\0" * 6)
    for path in sorted(path for path in pathlib.Path().rglob("*") if path.is_file()):
        data, name = path.read_bytes(), str(path).replace("/", "\\").encode()
        sizes = struct.pack("<II", len(data), len(data))
        header(ord("t"), 0x8000, sizes + struct.pack("<BIIBBHI", 2, zlib.crc32(data), 0x50210000, 20, ord("0"), len(name), 32) + name)
        out.write(data)
    header(ord("{"), 0x4000, b"")


def write_zip(out, members):
    """A member whose content is a number is a hole of that size, with no true CRC."""
    directory = b""
    for name, content in members:
        start, is_hole = out.tell(), isinstance(content, int)
        size = content if is_hole else len(content)
        common = struct.pack("<5H3I2H", 20, 0, 0, 0, 33, 0 if is_hole else zlib.crc32(content), size, size, len(name), 0)
        out.write(b"PK\3\4" + common + name)
        out.seek(size, io.SEEK_CUR) if is_hole else out.write(content)
        directory += b"PK\1\2\x14\0" + common + struct.pack("<3H2I", 0, 0, 0, 0, start & 0xFFFFFFFF) + name
    end = struct.pack("<4H2IH", 0, 0, len(members), len(members), len(directory), out.tell() & 0xFFFFFFFF, 0)
    out.write(directory + b"PK\5\6" + end)


def write_wrapped(out):
    write_zip(out, [(b"first.txt", b"1"), *((b"gap%d" % i, 1536 << 20) for i in range(3)), (b"last.txt", b"2")])


def write_gbk(out):
    write_zip(out, [(name.encode("gbk"), b"x") for name in ("图片/1.jpg", "标签/1.txt")])


def write_deep(out):
    with tarfile.open(fileobj=out, mode="w:gz") as tar:
        for number in range(100):
            tar.addfile(tarfile.TarInfo("/".join([f"top{number}", *"d" * 2000])))


with open(sys.argv[2], "wb") as file:
    globals()[f"write_{sys.argv[1]}"](file)
