"""Mounts, beside pull + untar, squashfuse, erofsfuse and curl."""

import os

from . import mount_local
from .datasets import PICTURES, TINY, Shape
from .harness import Harness
from .mount_lazy import Lazy, cold_start, print_epochs, print_starts, pull_and_untar, sequential_rows
from .process import BenchError
from .servers import start_registry

PROGRAMS = ("curl", "docker-registry", "erofsfuse", "fusermount3", "mkfs.erofs", "mksquashfs", "squashfuse", "tar")

# The registry reads 4 MiB for each range that it is asked for, so shuffled epochs get fewer files.
EPOCH = Shape(4_000, 110_000, spread=30_000)
SHARDS = Shape(8, 130_000_000)
MILLION = Shape(1_000_000, 100)
ONE_FILE = Shape(1, 1_000_000)
LAYERS = 110
LEAST_LAYER = 1 << 20


def first_bytes(lazy: Lazy) -> None:
    datasets = lazy.harness.datasets
    pictures = datasets.folder(PICTURES)
    # Layers come out half full on average.
    layers = f"--layer-size={max(pictures.size * 2 // LAYERS, LEAST_LAYER)}"
    baseline = cold_start(lazy, "one small file", datasets.folder(ONE_FILE))
    starts = [cold_start(lazy, str(pictures.shape), pictures, layers)]
    unpacking = pull_and_untar(lazy, list(starts[0].layers))
    starts.append(cold_start(lazy, "the same, SquashFS", pictures, layers, "--format=squashfs", "--no-tar"))
    million = datasets.shuffled_archive(MILLION)
    starts.append(cold_start(lazy, f"{million.shape.files:,} files in one directory, from a shuffled tar", million))
    print_starts(lazy.harness, starts, baseline, unpacking)


def run(harness: Harness) -> None:
    if not os.access("/dev/fuse", os.R_OK | os.W_OK):
        raise BenchError("mounts need /dev/fuse")
    pictures = harness.datasets.folder(PICTURES)
    mount_local.measure(harness, harness.datasets.folder(TINY), target=3)
    mount_local.measure(harness, pictures, target=1)
    with start_registry(harness.runner, logged=True) as registry:
        lazy = Lazy(harness, registry)
        first_bytes(lazy)
        rows = sequential_rows(lazy, harness.datasets.folder(SHARDS)) + sequential_rows(lazy, pictures)
        harness.report.paragraph("### Lazy mounts: one cold, sequential reader")
        header = ["files", "link", "added to each request", "databake", "curl", "share", "target", "met"]
        harness.report.table(header, rows)
        print_epochs(lazy, harness.datasets.folder(EPOCH))
