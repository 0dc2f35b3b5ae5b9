"""Lazy mounts of a real registry: the first byte, sequential reads, and epochs over more than the cache holds."""

import itertools
import os
import random
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from .datasets import Dataset, file_name
from .disk import DiskGauge, evict, files_under, make_empty
from .harness import Harness, Timing
from .mounting import Mount, mounted
from .process import BenchError, Command
from .reading import READERS, Reading, list_names
from .report import MIB, format_memory, format_seconds, format_size
from .servers import HOST, Registry, start_delay_to

REQUEST_TARGET = 10
SHARE_TARGET = 0.02
MOUNT_ALLOWANCE = 0.05  # seconds more than for one small file
PICKS_PER_IMAGE = 3  # times --picks
RATE_TARGETS = {0: 0.8, 20: 0.6}  # by the milliseconds added to each request
LINKS = {0: "loopback", 2000: "2 Gbit/s"}  # by their megabits a second
CACHE_FRACTION = 10
LEAST_CACHE = 4_000_000
FETCH_TARGET = 1.6
MEMORY_TARGET = 256 * MIB
BLOB_REPLY = re.compile(rb'"GET /v2/bench/blobs/\S+ HTTP/1.1" \d+ (\d+)')


@dataclass(frozen=True)
class Lazy:
    harness: Harness
    registry: Registry

    @property
    def cache(self) -> Path:
        return self.harness.runner.home / "cache"

    @property
    def baseline(self) -> "Lazy | None":
        other = self.harness.baseline
        return Lazy(replace(self.harness, databake=other), self.registry) if other else None

    def push(self, dataset: Dataset, *options: str) -> dict[str, int]:
        """The size of each layer."""
        self.registry.empty()
        build: Command = [self.harness.databake, "build", dataset.path, "-t", self.registry.reference, "--push"]
        self.harness.runner.run([*build, *options])
        return self.registry.layers()

    @contextmanager
    def cold(self, *options: str, port: int | None = None) -> Iterator[Mount]:
        image = f"{HOST}:{port or self.registry.port}/bench:v1"
        try:
            with mounted(self.harness, image, "--lazy", "--cache-dir", self.cache, *options) as mount:
                yield mount
        finally:
            shutil.rmtree(self.cache, ignore_errors=True)

    @contextmanager
    def watching(self) -> Iterator[list[int]]:
        """Afterwards the list has the size of each reply with blob bytes, by the registry's own log."""
        sizes: list[int] = []
        with open(self.registry.log, "rb") as log:
            log.seek(0, os.SEEK_END)
            yield sizes
            sizes += map(int, BLOB_REPLY.findall(log.read()))
        if not sizes:
            raise BenchError("the registry logged no request for a blob")

    def curl(self, digests: Sequence[str], port: int | None = None) -> Command:
        blobs = f"http://{HOST}:{port or self.registry.port}/v2/bench/blobs/"
        return ["curl", "-fsS", *(blobs + digest for digest in digests)]


@dataclass(frozen=True)
class Start:
    """The worst of an image's cold starts, and the median times."""

    name: str
    layers: dict[str, int]
    requests: int
    fetched: int
    mounting: float
    reading: float


def cold_start(lazy: Lazy, name: str, dataset: Dataset, *options: str) -> Start:
    layers, noise, count = lazy.push(dataset, *options), random.Random(name), lazy.harness.picks * PICKS_PER_IMAGE
    if dataset.path.is_dir():
        paths = [str(path.relative_to(dataset.path)) for path in noise.choices(files_under(dataset.path), k=count)]
    else:
        paths = [f"samples/{file_name(noise.randrange(dataset.shape.files))}" for _ in range(count)]
    replies, mounting, reading = [], [], []
    for path in paths:
        with lazy.watching() as sizes, lazy.cold() as mount:
            outcome = lazy.harness.runner.run(["od", "-An", "-N1", mount.folder / path])
        replies.append(sizes)
        mounting.append(mount.seconds)
        reading.append(outcome.seconds)
    requests, fetched = max(map(len, replies)), max(sum(sizes) for sizes in replies)
    return Start(name, layers, requests, fetched, Timing(mounting).median, Timing(reading).median)


def pull_and_untar(lazy: Lazy, layers: Sequence[str]) -> float:
    folder = make_empty(lazy.harness.scratch)
    # tar stops at its end marker, before the blob ends.
    untar: Command = ["sh", "-c", 'tar -xC "$1" && cat >/dev/null', "sh", folder]
    seconds = sum(lazy.harness.runner.run(lazy.curl([digest]), untar).seconds for digest in layers)
    shutil.rmtree(folder)
    return seconds


def in_milliseconds(seconds: float) -> str:
    return f"{seconds * 1000:.0f} ms"


def first_byte_row(harness: Harness, start: Start) -> list[str]:
    size = sum(start.layers.values())
    met = start.requests <= REQUEST_TARGET and start.fetched <= SHARE_TARGET * size
    fetched = f"{format_size(start.fetched)}, {start.fetched / size:.2%}"
    times = map(in_milliseconds, (start.mounting, start.reading))
    image = f"{start.name}: {format_size(size)} in {len(start.layers)} layers"
    return [image, *times, str(start.requests), fetched, harness.report.verdict(met)]


def sequential_rows(lazy: Lazy, dataset: Dataset) -> list[list[str]]:
    harness, layers, rows = lazy.harness, lazy.push(dataset), []
    reading = Reading(harness, list_names(dataset, harness.runner.home / "names", None), readers=1)
    proxy = harness.folder / "bin/delay"
    for megabits, (milliseconds, target) in itertools.product(LINKS, RATE_TARGETS.items()):
        ours, theirs, others = [], [], []
        with start_delay_to(harness.runner, proxy, lazy.registry.port, milliseconds, megabits=megabits) as port:
            download: Command = ["sh", "-c", '"$@" >/dev/null', "sh", *lazy.curl(list(layers), port)]
            for _ in range(harness.repeats):
                theirs.append(harness.runner.run(download).seconds)
                with lazy.cold(port=port) as mount:
                    ours.append(reading.seconds(mount.folder))
                if lazy.baseline:
                    with lazy.baseline.cold(port=port) as mount:
                        others.append(reading.seconds(mount.folder))
        our_rate, their_rate = dataset.size / Timing(ours).median, sum(layers.values()) / Timing(theirs).median
        rates, share = [f"{format_size(rate)}/s" for rate in (our_rate, their_rate)], our_rate / their_rate
        if others:
            rates[0] += f" (baseline: {format_size(dataset.size / Timing(others).median)}/s)"
        judged = [f"{share:.0%}", f"{target:.0%}", harness.report.verdict(share >= target)]
        rows.append([str(dataset.shape), LINKS[megabits], f"{milliseconds} ms", *rates, *judged])
    return rows


def epoch_rows(lazy: Lazy, dataset: Dataset) -> list[list[str]]:
    harness, verdict = lazy.harness, lazy.harness.report.verdict
    cap, gauge = max(dataset.size // CACHE_FRACTION, LEAST_CACHE), DiskGauge(lazy.cache)
    orders = [list_names(dataset, harness.runner.home / seed, seed) for seed in ("one", "two")]
    epochs = [Reading(harness, order) for order in orders]
    _, expected = epochs[0].summed(dataset.path)
    results = []
    lazy.push(dataset)
    with lazy.watching() as sizes, lazy.cold(f"--cache-size={cap}") as mount:
        for epoch in epochs:
            results.append(epoch.summed(mount.folder, gauge.sample))
            # Else the kernel would answer the next epoch from memory, as it cannot for a real dataset.
            for path in files_under(mount.folder):
                evict(path)
        memory = int(Path(f"/proc/{mount.pid}/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024
    right, fetched = all(checksum == expected for _, checksum in results), sum(sizes) / (len(epochs) * dataset.size)
    return [
        ["the epochs", ", ".join(format_seconds(seconds) for seconds, _ in results), "", ""],
        ["the bytes read", "right" if right else "wrong", "right", verdict(right)],
        ["peak on disk", format_size(gauge.peak), format_size(cap), verdict(gauge.peak <= cap)],
        ["fetched, over the bytes read", f"{fetched:.2f}x", f"{FETCH_TARGET}x", verdict(fetched <= FETCH_TARGET)],
        ["peak memory", format_memory(memory, 0), format_memory(MEMORY_TARGET, 0), verdict(memory < MEMORY_TARGET)],
    ]


def print_starts(harness: Harness, starts: Sequence[Start], baseline: Start, unpacking: float) -> None:
    report = harness.report
    target = f"within {REQUEST_TARGET} blob requests and {SHARE_TARGET:.0%} of the image"
    report.paragraph(f"### Lazy mounts: the first byte of a file, {target}")
    header = ["image", "mount", "first byte", "requests, at worst", "fetched, at worst", "met"]
    report.table(header, [first_byte_row(harness, start) for start in starts])
    slowest = max(start.mounting for start in starts)
    bound = baseline.mounting + MOUNT_ALLOWANCE
    met = report.verdict(slowest <= bound)
    report.table(
        ["until the files can be read", "time", "target", "met"],
        [
            [f"mount, {baseline.name}", in_milliseconds(baseline.mounting), "", ""],
            ["mount, the slowest above", in_milliseconds(slowest), in_milliseconds(bound), met],
            [f"pull + untar, {starts[0].name}", format_seconds(unpacking), "", ""],
        ],
    )


def print_epochs(lazy: Lazy, dataset: Dataset) -> None:
    rows = epoch_rows(lazy, dataset)
    if lazy.baseline:
        rows += [[f"baseline: {measure}", *cells] for measure, *cells in epoch_rows(lazy.baseline, dataset)]
    title = f"two shuffled epochs by {READERS} readers over {dataset.shape}, {CACHE_FRACTION} times the cache"
    lazy.harness.report.paragraph(f"### Lazy mounts: {title}")
    lazy.harness.report.table(["measure", "result", "target", "met"], rows)
