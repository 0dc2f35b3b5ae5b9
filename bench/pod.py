"""Pods with the node driver on a real cluster, beside the stock image volume and a pod with no volume."""

import hashlib
import json
import os
import sys
from dataclasses import dataclass
from pathlib import Path

from .cluster import NUMBERS, Cluster, Moment, TooSlow, start_cluster
from .datasets import MEDIUM, Dataset, Shape
from .disk import DiskGauge, files_under, make_empty
from .harness import Harness, Timing
from .numbered_tar import FILES_PER_FOLDER, path_of
from .process import BenchError
from .report import MIB, format_memory, format_seconds, format_size, progress

PROGRAMS = ("busybox", "containerd", "crane", "docker-registry", "etcd", "helm", "kube-apiserver", "kubelet", "runc")

LAYERS = Shape(1_000, 1_000_000)
MANY_FILES = 1_000_000
MAX_DELAY_SECONDS = 1
MAX_FIRST_BYTES = 5_000_000
MAX_SHARED_RATIO = 1.1
MAX_MEMORY = 512 * MIB
MIN_CACHE_SIZE = 4_000_000
# containerd may need minutes to unpack a million files.
STOCK_SECONDS = 90
BOUNDS_HEADER = ["", "measured", "bound", "met"]
Step = tuple[str, str]


@dataclass(frozen=True)
class Image:
    name: str
    reference: str
    first_read: Step


def read_one(path: str | Path, content: bytes) -> Step:
    return f"sha256sum </data/0/{path}", hashlib.sha256(content).hexdigest()


def read_all(dataset: Dataset) -> Step:
    """Each pod takes the files in a random order of its own."""
    sums = {file: hashlib.md5(file.read_bytes()).hexdigest() for file in files_under(dataset.path)}
    lines = sorted(f"{digest}  ./{file.relative_to(dataset.path)}\n" for file, digest in sums.items())
    command = "cd /data/0; find . -type f | shuf | xargs md5sum | sort | md5sum"
    return command, hashlib.md5("".join(lines).encode()).hexdigest()


@dataclass(frozen=True)
class Trials:
    harness: Harness
    cluster: Cluster

    def push(self, dataset: Dataset, name: str, *options: str) -> Image:
        reference, file = f"{self.cluster.registry}/stock/{dataset.shape.slug()}:v1", files_under(dataset.path)[-1]
        build = [self.harness.databake, "build", dataset.path, "-t", reference, "--push", "--json"]
        layers = json.loads(self.harness.runner.run([*map(str, build), *options]).output)["layers"]
        name = name.format(size=format_size(dataset.size), layers=f"{layers:,}")
        return Image(name, reference, read_one(file.relative_to(dataset.path), file.read_bytes()))

    def push_many_files(self) -> Image:
        directories = max(1, round(MANY_FILES * self.harness.datasets.scale / FILES_PER_FOLDER))
        reference, files = f"{self.cluster.registry}/stock/many:v1", directories * FILES_PER_FOLDER
        scratch = make_empty(self.harness.scratch)
        self.harness.runner.run(
            [sys.executable, "-I", Path(__file__).with_name("numbered_tar.py"), str(directories)],
            [self.harness.databake, "build", "-", "-t", reference, "--push", "--scratch", scratch],
        )
        return Image(f"{files:,} files", reference, read_one(path_of(files // 2), path_of(files // 2).encode()))

    def cold(self, image: Image) -> str:
        """A copy for the driver, in a new repository. The node shares no cached data between repositories."""
        reference = f"{self.cluster.registry}/lazy/{next(NUMBERS)}:v1"
        self.harness.runner.run(["crane", "copy", image.reference, reference])
        return reference

    def first_read(self, image: Image, bare: Timing) -> list[str]:
        runs = [self.cluster.time([[self.cold(image)]], image.first_read)[0] for _ in range(self.harness.repeats)]
        timing, fetched = Timing([run.seconds for run in runs]), max(run.fetched for run in runs)
        progress(f"{image.name}: first read after {timing}")
        verdict = self.harness.report.verdict
        soon, little = verdict(timing.median - bare.median <= MAX_DELAY_SECONDS), verdict(fetched < MAX_FIRST_BYTES)
        return [image.name, str(timing), soon, format_size(fetched), little]

    def stock_first_read(self, image: Image) -> str:
        try:
            return cell(self.cluster.time([[image.reference]], image.first_read, limit=STOCK_SECONDS)[0])
        except TooSlow:
            return f"over {STOCK_SECONDS} s"

    def peak_memory(self, load: str) -> list[str]:
        peak = self.cluster.driver_peak_memory()
        met = self.harness.report.verdict(peak < MAX_MEMORY)
        return [f"peak memory, with {load}", format_memory(peak, 0), format_memory(MAX_MEMORY, 0), met]

    def eight_pods(self, image: Image, epoch: Step, one: Moment) -> list[str]:
        ratio = self.cluster.time([[self.cold(image)]] * 8, epoch)[0].fetched / one.fetched
        met = self.harness.report.verdict(ratio <= MAX_SHARED_RATIO)
        return ["fetched by eight pods, beside one", f"{ratio:.2f}x", f"{MAX_SHARED_RATIO}x", met]

    def small_cache(self, image: Image, epoch: Step, size: int) -> tuple[Moment, list[str]]:
        self.cluster.set_cache_size(size)
        gauge = DiskGauge(self.cluster.home / "databake/cache")
        with self.cluster.pods([[self.cold(image)]], [epoch], sample=gauge.sample) as (moment,):
            met = self.harness.report.verdict(gauge.peak <= size)
            return moment, ["disk of that small cache", format_size(gauge.peak), format_size(size), met]

    def settle(self) -> None:
        """Else the pods would pay for writing back the registry's new blobs."""
        self.harness.runner.run(["sync", "--file-system", self.cluster.home])


def cell(moment: Moment) -> str:
    return f"{format_seconds(moment.seconds)}, {format_size(moment.fetched)}"


def measure_first_read(trials: Trials) -> None:
    harness, report = trials.harness, trials.harness.report
    large, many = trials.push(harness.datasets.folder(MEDIUM), "{size}"), trials.push_many_files()
    layered = trials.push(harness.datasets.folder(LAYERS), "{layers} layers", f"--layer-size={LAYERS.size}")
    trials.settle()
    bare = Timing([trials.cluster.time([[]], ("echo ready", "ready"))[0].seconds for _ in range(harness.repeats)])
    rows = [trials.first_read(image, bare) for image in (large, many, layered)]
    # These come last, because containerd may still be at work afterwards.
    stock = [trials.stock_first_read(large), trials.stock_first_read(many), "not run: overlayfs takes 500 layers"]
    report.paragraph(f"### From a pod's creation to its first read. With no volume: {bare}")
    soon, little = f"within {MAX_DELAY_SECONDS} s of that", f"under {format_size(MAX_FIRST_BYTES)}"
    header = ["image", "node driver", soon, "fetched", little, "stock image volume"]
    report.table(header, [[*row, theirs] for row, theirs in zip(rows, stock)])


def measure_epoch(trials: Trials) -> None:
    dataset, report = trials.harness.datasets.folder(MEDIUM), trials.harness.report
    image, epoch = trials.push(dataset, "{size}"), read_all(dataset)
    trials.settle()
    (ours,) = trials.cluster.time([[trials.cold(image)]], epoch)
    if ours.fetched < dataset.size:
        raise BenchError(f"the first epoch fetched only {ours.fetched:,} of {dataset.size:,} bytes, so it was not cold")
    bounds = [trials.eight_pods(image, epoch, ours), trials.peak_memory("eight pods")]
    squeezed, bound = trials.small_cache(image, epoch, max(MIN_CACHE_SIZE, dataset.size // 10))
    trials.settle()
    (stock,) = trials.cluster.time([[image.reference]], epoch)
    report.paragraph(f"### From a pod's creation to the end of a shuffled epoch of {dataset.shape}, one run")
    header = ["node driver", "with a cache a tenth of the dataset", "stock image volume"]
    report.table(header, [[cell(ours), cell(squeezed), cell(stock)]])
    report.table(BOUNDS_HEADER, [*bounds, bound])


def measure_volumes(trials: Trials) -> None:
    image = trials.push(trials.harness.datasets.folder(MEDIUM), "{size}")
    images = [[trials.cold(image) for _ in range(10)] for _ in range(5)]
    sample = "for v in /data/*; do find $v -type f | shuf -n 50 | xargs cat >/dev/null; done; echo read"
    with trials.cluster.pods(images, [(sample, "read")]):
        if trials.cluster.driver_mounts() != 50:
            raise BenchError(f"50 volumes gave {trials.cluster.driver_mounts()} mounts")
        row = trials.peak_memory(f"50 volumes of {image.name}")
    trials.harness.report.paragraph("### The driver and the mounter together")
    trials.harness.report.table(BOUNDS_HEADER, [row])


PARTS = {"first-read": measure_first_read, "whole-epoch": measure_epoch, "volumes": measure_volumes}


def run(harness: Harness) -> None:
    if os.geteuid():
        raise BenchError("a kubelet needs root")
    for part in harness.chosen(PARTS):
        with start_cluster(harness) as cluster:
            PARTS[part](Trials(harness, cluster))
