"""odd_archives.py KIND FILE [CLAIM]: writes an archive that no program in Debian writes.

  rar      RAR 4, with the files of the current directory stored
  volumes  the same in volumes with 10,000 bytes of content each; FILE ends in .part1.rar
  rar5     RAR 5, with a.txt and b.txt stored; CLAIM is what is odd about b.txt: none, encrypted or reference
  7z       a 7z whose packed index asks for gigabytes, by its CLAIM: dictionary, files or index
  wrapped  a sparse zip of 4.5 GiB whose offsets wrap at 4 GiB, as those of macOS do: first.txt, gap0 to gap2, last.txt
  gbk      a zip with unmarked names in GBK, of which one is also valid UTF-8
  deep     a tar.gz whose few members are each 2,000 directories deep
"""

import io
import lzma
import pathlib
import struct
import sys
import tarfile
import zlib


def rar_block(kind, flags, fields=b""):
    rest = struct.pack("<BHH", ord(kind), flags, len(fields) + 7) + fields
    return zlib.crc32(rest).to_bytes(4, "little")[:2] + rest


def rar_volumes(room):
    """Each volume holds `room` bytes of content."""
    volumes, left = [b""], room
    for path in sorted(path for path in pathlib.Path().rglob("*") if path.is_file()):
        data, name, at = path.read_bytes(), str(path).replace("/", "\\").encode(), 0
        while at < len(data):
            if not left:
                volumes, left = volumes + [b""], room
            piece = data[at : at + left]
            goes_on = at + len(piece) < len(data)
            fields = struct.pack("<IIBIIBBHI", len(piece), len(data), 2, zlib.crc32(piece if goes_on else data), 0x50210000, 20, ord("0"), len(name), 32)
            volumes[-1] += rar_block("t", 0x8000 | goes_on << 1 | (at > 0), fields + name) + piece
            at, left = at + len(piece), left - len(piece)
    start = b"Rar!\x1a\x07\x00" + rar_block("s", len(volumes) > 1, b"\0" * 6)
    return [start + body + rar_block("{", 0x4000 | (number < len(volumes))) for number, body in enumerate(volumes, 1)]


def write_rar(out):
    out.write(rar_volumes(1 << 30)[0])


def write_volumes(out):
    first, *others = rar_volumes(10000)
    out.write(first)
    for number, volume in enumerate(others, 2):
        pathlib.Path(out.name.replace("part1", f"part{number}")).write_bytes(volume)


def write_rar5(out, oddity):
    def number(value):
        return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + number(value >> 7)

    def block(*fields, rest=b""):
        header = b"".join(map(number, fields)) + rest
        header = number(len(header)) + header
        return struct.pack("<I", zlib.crc32(header)) + header

    def member(name, data, record=b""):
        extra = number(len(record)) + record if record else b""
        rest = struct.pack("<I", zlib.crc32(data)) + b"\0\1" + number(len(name)) + name + extra
        return block(2, 3, len(extra), len(data), 4, len(data), 0o100644, rest=rest) + data

    second = {"none": b"", "encrypted": b"\1\0\0\x0f" + bytes(32), "reference": b"\5\5\0\5a.txt"}[oddity]
    members = member(b"a.txt", b"hello\n") + member(b"b.txt", b"" if oddity == "reference" else bytes(16), second)
    out.write(b"Rar!\x1a\x07\1\0" + block(1, 0, 0) + members + block(5, 4, 0))


def write_7z(out, claim):
    def number(value):
        return b"\xff" + struct.pack("<Q", value)

    def streams(packed, dictionary, size):
        coder = b"\x23\x03\x01\x01\x05\x5d" + struct.pack("<I", dictionary)
        return b"\x06\x00\x01\x09" + number(packed) + b"\x00\x07\x0b\x01\x00\x01" + coder + b"\x0c" + number(size) + b"\x00\x00"

    index = b"\x01\x04" + streams(0, 3 << 30, 3 << 30 if claim == "dictionary" else 0)
    index += b"\x05" + number(90_000_000 if claim == "files" else 1)
    packed = lzma.compress(index, lzma.FORMAT_RAW, filters=[{"id": lzma.FILTER_LZMA1}])
    outer = b"\x17" + streams(len(packed), 1 << 23, 5 << 30 if claim == "index" else len(index))
    place = struct.pack("<QQI", len(packed), len(outer), zlib.crc32(outer))
    out.write(b"7z\xbc\xaf\x27\x1c\0\4" + struct.pack("<I", zlib.crc32(place)) + place + packed + outer)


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
    globals()[f"write_{sys.argv[1]}"](file, *sys.argv[3:])
