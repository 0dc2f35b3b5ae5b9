"""Writes Fashion-MNIST as 70,000 PNG files, in the SPLIT/CLASS/NUMBER.png layout that ImageFolder loaders read."""

import argparse
import gzip
import struct
import sys
import zlib
from pathlib import Path

SPLITS = {"train": "train", "test": "t10k"}
CLASSES = ("t-shirt", "trouser", "pullover", "dress", "coat", "sandal", "shirt", "sneaker", "bag", "ankle-boot")


def png_chunk(kind: bytes, data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def grey_png(pixels: bytes, width: int, height: int) -> bytes:
    header = struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0)
    # Each row begins with its filter type: 0, none.
    rows = b"".join(b"\0" + pixels[start : start + width] for start in range(0, len(pixels), width))
    chunks = png_chunk(b"IHDR", header) + png_chunk(b"IDAT", zlib.compress(rows)) + png_chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + chunks


def write_split(source: Path, prefix: str, into: Path, limit: int | None) -> None:
    labels = gzip.decompress((source / f"{prefix}-labels-idx1-ubyte.gz").read_bytes())[8:]
    for name in CLASSES:
        (into / name).mkdir(parents=True, exist_ok=True)
    with gzip.open(source / f"{prefix}-images-idx3-ubyte.gz") as images:
        height, width = struct.unpack(">8xII", images.read(16))
        for number, label in enumerate(labels[:limit]):
            with open(f"{into}/{CLASSES[label]}/{number:05}.png", "wb") as file:
                file.write(grey_png(images.read(width * height), width, height))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="where to write the images")
    parser.add_argument(
        "--source",
        type=Path,
        default=Path("/usr/share/datasets/fashion-mnist"),
        help="the directory of the four IDX files (default: %(default)s, from Debian's dataset-fashion-mnist)",
    )
    parser.add_argument("--limit", type=int, help="write only the first so many images of each split")
    arguments = parser.parse_args()
    try:
        for split, prefix in SPLITS.items():
            write_split(arguments.source, prefix, arguments.directory / split, arguments.limit)
    except OSError as error:
        sys.exit(f"{parser.prog}: {error}")


if __name__ == "__main__":
    main()
