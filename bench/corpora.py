"""Datasets that compress, made once and kept between runs."""

import json
import random
from collections.abc import Callable, Iterator
from pathlib import Path

from .datasets import MEDIUM, TINY, Dataset, Datasets, Shape, file_name
from .disk import bytes_under, files_under, make_empty
from .process import BenchError
from .report import progress

TEXT_FOLDERS = (Path("/usr/include"), Path("/usr/share/doc"))
TEXT_BYTES = 150_000_000
MIX_BYTES = 400_000_000
NOISE_SHARE = 0.8
LABELS = ("bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "dog", "horse", "person", "train")

Files = Iterator[tuple[str, bytes]]


def system_text(limit: float) -> Files:
    """This machine's headers and manuals, up to `limit` bytes. Those that Debian has gzipped are not text."""
    for folder in TEXT_FOLDERS:
        for path in files_under(folder):
            if path.is_symlink() or path.suffix == ".gz":
                continue
            content = path.read_bytes()
            yield str(path.relative_to(folder.parent)), content
            limit -= len(content)
            if limit <= 0:
                return


def text(scale: float) -> Files:
    return system_text(TEXT_BYTES * scale)


def tiny(scale: float) -> Files:
    """Annotations of about 500 bytes, as a detection dataset has one for each picture."""
    generator = random.Random("tiny")
    for number in range(TINY.scaled(scale).files):
        boxes = [
            {"label": generator.choice(LABELS), "box": [round(generator.uniform(0, 640), 2) for _ in range(4)]}
            for _ in range(generator.randint(4, 11))
        ]
        yield f"{number // 1000:04}/{file_name(number)}", json.dumps({"image": number, "objects": boxes}).encode()


def mix(scale: float) -> Files:
    """Noise in files of a photograph's size, spread evenly through the directories of the text."""
    noise, owed = random.Random("mix"), 0.0
    for path, content in system_text(MIX_BYTES * (1 - NOISE_SHARE) * scale):
        yield path, content
        owed += len(content) * NOISE_SHARE / (1 - NOISE_SHARE)
        while owed > 0:
            size = MEDIUM.size + noise.randint(-MEDIUM.spread, MEDIUM.spread)
            yield f"{path}.{owed:.0f}.jpg", noise.randbytes(size)
            owed -= size


def corpus(datasets: Datasets, make: Callable[[float], Files]) -> Dataset:
    home = datasets.root / f"{make.__name__}-{datasets.scale:g}"
    root, receipt = home / "files", home / "size.json"
    if not receipt.exists():
        progress(f"writing the {make.__name__} dataset")
        make_empty(home)
        for name, content in make(datasets.scale):
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(content)
        if not root.exists():
            raise BenchError(f"there is no text in {' or '.join(map(str, TEXT_FOLDERS))}")
        receipt.write_text(json.dumps([len(files_under(root)), bytes_under(root)]))
    files, size = json.loads(receipt.read_text())
    return Dataset(root, Shape(files, size // files), size)
